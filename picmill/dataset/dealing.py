"""Dealing new units to the sides, so that each class nears its shares."""

from collections import Counter
from collections.abc import Mapping

from picmill.core.grouping import grouped
from picmill.core.hashing import fraction
from picmill.core.item import Side

Pictures = Counter[str]  # by class


def deal(
    new: Mapping[str, Pictures],
    years: Mapping[str, int],
    placed: Mapping[Side, Pictures],
    shares: Mapping[Side, float],
    seed: int,
) -> dict[str, Side]:
    """A side for each new unit, given what the sides hold already. Only the sides in `shares` are dealt to."""
    held = {side: Counter(placed.get(side, {})) for side in shares}
    totals: Pictures = Counter()
    for pictures in (*new.values(), *held.values()):
        totals.update(pictures)

    def strain(pictures: Pictures, side: Side) -> float:
        """The rise in chi-square. As in Sainte-Laguë's method for seats, the sides then fill in step."""
        rarest = min(totals[label] for label in pictures)
        rise = sum(n * (2 * held[side][label] + n) * (rarest / totals[label]) for label, n in sorted(pictures.items()))
        return round(rise / shares[side], 6)  # a tie must not be broken by rounding, which varies with the totals

    sides: dict[str, Side] = {}
    # Year by year, so that a night that was missed changes nothing. Large units go first, and small ones even them out.
    for unit in sorted(new, key=lambda unit: (years[unit], -new[unit].total().bit_length(), fraction(seed, unit))):
        sides[unit] = side = min(shares, key=lambda side: strain(new[unit], side))
        held[side].update(new[unit])
    _cover(new, sides, held)
    return sides


def _cover(new: Mapping[str, Pictures], sides: dict[str, Side], held: dict[Side, Pictures]) -> None:
    """Move new units, the smallest first, until every class that can be is trained on and tested."""
    units_of = grouped((label, unit) for unit in reversed(sides) for label in new[unit])

    def gaps(unit: str) -> list[int]:
        return [sum(not held[side][label] for label in new[unit]) for side in needed]

    def move(unit: str, side: Side) -> None:
        held[sides[unit]].subtract(new[unit])
        held[side].update(new[unit])
        sides[unit] = side

    def mended(label: str, side: Side) -> bool:
        for unit in units_of[label]:
            before, home = gaps(unit), sides[unit]
            move(unit, side)
            if gaps(unit) < before:  # a class that is not trained on counts for more than any that are not tested
                return True
            move(unit, home)
        return False

    needed = [side for side in held if side != "val"]
    while sum(mended(label, side) for side in needed for label in sorted(units_of) if not held[side][label]):
        pass
