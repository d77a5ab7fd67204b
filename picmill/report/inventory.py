"""Counts and examples of a dataset version, for the pages."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

from picmill.core.grouping import grouped
from picmill.core.item import SIDES, Item
from picmill.core.reasons import Reason

SIDE_NAMES = {"train": "training", "val": "validation", "test": "test"}


@dataclass(frozen=True)
class Tally:
    """The kept pictures of one class, year or source."""

    name: str
    sides: list[int]  # in the order of SIDES

    @property
    def total(self) -> int:
        return sum(self.sides)


def tally(items: Sequence[Item], key: Callable[[Item], object]) -> list[Tally]:
    counts = Counter((key(item), item.split) for item in items if item.kept)
    values = sorted({value for value, _ in counts}, key=lambda value: (value is None, str(value)))
    return [Tally("unknown" if v is None else str(v), [counts[v, side] for side in SIDES]) for v in values]


def drops(items: Sequence[Item]) -> list[tuple[Reason, int]]:
    return Counter(item.reason for item in items if item.reason).most_common()


def samples(items: Sequence[Item], most: int) -> list[Item]:
    """Kept pictures, dealt from the classes in turn. Ids are hashes, so the lowest are a fair and steady sample."""
    kept = sorted((item for item in items if item.kept and item.picture), key=lambda item: str(item.picture))
    by_class = grouped((str(item.label), item) for item in kept)
    dealt = chain.from_iterable(zip_longest(*(by_class[name] for name in sorted(by_class))))
    return sorted(islice(filter(None, dealt), most), key=lambda item: str(item.label))


def clusters(items: Sequence[Item]) -> list[list[Item]]:
    """The sets of copies, conflicts first, then those across sides, then the most varied. Kept copies lead."""
    members = grouped((item.cluster, item) for item in items if item.cluster and item.picture)
    found = [sorted(copies, key=lambda item: not item.kept) for copies in members.values() if len(copies) > 1]
    return sorted(found, key=_urgency)


def _urgency(copies: Sequence[Item]) -> tuple[bool, bool, int, str]:
    sides, pictures = {item.side for item in copies} - {None}, {item.picture for item in copies}
    return not in_conflict(copies), len(sides) < 2, -len(pictures), str(copies[0].cluster)


def in_conflict(copies: Sequence[Item]) -> bool:
    return len({item.label for item in copies if item.label and item.reason is not Reason.REVIEWED}) > 1


def fate(item: Item, side_names: Mapping[str, str] = SIDE_NAMES) -> str:
    if item.reason:
        return f"dropped: {item.reason.replace('_', ' ')}"
    return side_names[item.split] if item.split else "kept"
