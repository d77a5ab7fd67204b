"""Sides that cannot leak and do not change: a unit ends in one split, and stays there."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from picmill.core.errors import UserError
from picmill.core.grouping import grouped
from picmill.core.item import SIDES, Item, Side
from picmill.core.reasons import Reason
from picmill.dataset import curation, units
from picmill.dataset.curation import gather
from picmill.dataset.dealing import deal
from picmill.dataset.relating import Relations
from picmill.dataset.sides import basis, place
from picmill.dataset.units import photo
from picmill.recipe.recipe import Classes, Split
from picmill.store.ledger import Row

Rank = Callable[[Item], tuple[Any, ...]]

NOTABLE_LOSS = 0.1  # of training
_MANY_UNITS = 5  # of a class, which a deal would not put all on one side


@dataclass(frozen=True)
class Settled:
    notes: list[str]
    edits_are_classes: bool


def settle(
    items: list[Item],
    relations: Relations,
    pictures: Mapping[str, Row],
    reviews: Mapping[str, Mapping[str, Any]],
    remembered: Mapping[str, Row],
    classes: Classes,
    split: Split,
) -> Settled:
    """Give every item a split or a reason, whatever their order."""
    by = basis(split, items)
    chosen = {picture for picture, review in reviews.items() if review["action"] == "keep"}

    def whole(item: Item) -> bool:
        """A test split that came with the data stays whole, so that scores compare with published ones."""
        return by == "source" and item.given_split == "test"

    def rank(item: Item) -> tuple[Any, ...]:
        picture = item.picture or ""
        quality = pictures[picture]["quality"]
        return picture not in chosen, -quality, picture, item.group or "", item.year or 0, item.source or ""

    units.name_clusters(items, lambda item: relations.copies.get(item.picture or "", item.picture))
    curation.apply_reviews(items, reviews)
    curation.restore_swatches(items)
    curation.restore_given_test(items, whole)
    curation.drop_unlabelled(items)
    edits = units.separate_edited_classes(items, lambda item: pictures[item.picture or ""]["pixels"])
    if not split.keep_leaks:
        curation.drop_conflicts(items, whole, chosen)
    notes = curation.screen_classes(items, classes)
    units.name_scenes(items, relations.scenes, relations.details)
    rules = _Rules(items, by, split)
    past = _Past(remembered, relations, rules.shares)
    opened = units.one_scene_classes(items, past.of_photo)
    units.join_units(items, opened)
    _assign_sides(items, rules, past, opened, split)
    notes += rules.notes
    if not split.keep_leaks:
        _drop_leaks(items)
        notes += _weigh_losses(items, rules, split)
        _drop_duplicates(items, whole, rank)
    for repeated in gather(items, lambda item: item.picture).values():
        repeated.sort(key=lambda item: (item.side, item.label or "", rank(item)))
        for number, item in enumerate(repeated, 1):
            item.split = item.side
            item.id = item.picture if number == 1 else f"{item.picture}-{number}"
    if edits:
        notes.append("The classes are edits of the same photos, so versions in different classes are not copies.")
    return Settled(notes, edits)


class _Rules:
    """Which sides the data or the year fixes, and the shares of the sides that are left to be dealt."""

    def __init__(self, items: list[Item], by: str, split: Split) -> None:
        self.by = by
        kept = [item for item in items if item.kept]
        given = {item.given_split for item in kept} - {None} if by == "source" else set()
        years = {label: {item.year for item in members} - {None} for label, members in gather(kept, _class).items()}
        if kept and by == "source" and not given:
            raise UserError("`split.by` is `source`, but the data has no split of its own. Use `random` or `year`.")
        if kept and by == "year" and not any(years.values()):
            raise UserError(
                "`split.by` is `year`, but no picture has a year. Give the source a year column or pattern."
            )
        self._newest = {label: max(map(int, filter(None, found))) for label, found in years.items() if len(found) > 1}
        self.shares: dict[Side, float] = {"train": 1 - split.val - split.test}
        if by != "year" and "test" not in given:
            self.shares["test"] = split.test
        if split.val and "val" not in given:
            self.shares["val"] = split.val
        self.notes = []
        if by == "year" and (untested := sorted(set(years) - set(self._newest))):
            self.notes.append(f"Classes with one year only are trained on but not tested: {', '.join(untested[:20])}.")
        if by == "source" and "test" in self.shares:
            self.notes.append("The data has no labelled test split, so one was carved from its training split.")

    def fixed(self, item: Item) -> Side | None:
        if self.by == "source" and item.given_split in ("val", "test"):
            return item.given_split
        if self.by == "year" and item.year is not None and item.year == self._newest.get(_class(item)):
            return "test"
        return None


class _Past:
    """The remembered sides, also those of pictures that have left the sources or were dropped."""

    def __init__(self, rows: Mapping[str, Row], relations: Relations, dealt: Iterable[Side]) -> None:
        self._rows, self._relations = rows, relations
        self._sides: dict[tuple[str, str | None], set[Side]] = defaultdict(set)
        for key, row in rows.items():
            if row["side"] in dealt:
                ties = {"picture": key, "copy": relations.copies.get(key), "scene": relations.scenes.get(key)}
                for tie in (*ties.items(), ("group", row["group"]), ("place", row["place"])):
                    if tie[1] is not None:
                        self._sides[tie].add(row["side"])

    def of_photo(self, item: Item) -> Side | None:
        """Its own side, or else that of its copies."""
        copy = self._relations.copies.get(item.picture or "")
        return self._under(("picture", item.picture)) or self._under(("copy", copy))

    def is_regrouped(self, items: Iterable[Item]) -> bool:
        """Whether most of the known pictures are no longer in the group that they were in, or in none."""
        groups = gather(items, lambda item: item.picture if item.picture in self._rows else None)
        moved = [all(item.group != self._rows[key]["group"] for item in same) for key, same in groups.items()]
        return 2 * sum(moved) > len(moved)

    def of_relatives(self, members: list[Item], opened: units.Opened) -> Side | None:
        """A file that took another's path is likely that picture again, edited beyond recognition."""
        if not self._sides:
            return None
        closed = [item for item in members if (item.scene, item.label) not in opened]
        return (
            self._under(*(("group", item.group) for item in members))
            or self._under(*(("place", place(item)) for item in members))
            or self._under(*(("scene", self._relations.scenes.get(item.picture or "")) for item in closed))
        )

    def _under(self, *ties: tuple[str, str | None]) -> Side | None:
        return _winner(side for tie in ties for side in self._sides.get(tie, ()))


def _assign_sides(items: list[Item], rules: _Rules, past: _Past, opened: units.Opened, split: Split) -> None:
    for item in items:
        if item.kept:
            item.side = rules.fixed(item) or past.of_photo(item)
        elif item.picture and item.reason in (Reason.LABEL_CONFLICT, Reason.PLACEHOLDER, Reason.REVIEWED):
            item.side = rules.fixed(item) or past.of_photo(item) or (None if rules.by == "random" else "train")
    tied = gather(items, (lambda item: item.group or item.picture) if split.keep_leaks else lambda item: item.unit)
    sides: dict[str, Side] = {}
    placed: dict[Side, Counter[str]] = defaultdict(Counter)
    new, cut = {}, _cut_by_new_groups(tied, rules, past)
    for unit, members in tied.items():
        if any(map(rules.fixed, members)):
            sides[unit] = "train"  # a held-out split that is given takes nothing in
        elif unit not in cut and (side := _winner(item.side for item in members) or past.of_relatives(members, opened)):
            sides[unit] = side
            placed[side].update(_photos(item for item in members if item.side in (None, side)))
        else:
            new[unit] = _photos(members)
    years = {unit: min(item.year or 0 for item in tied[unit]) for unit in new}
    sides |= deal(new, years, placed, rules.shares, split.seed)
    for unit, members in tied.items():
        for item in members:
            item.side = sides[unit] if unit in cut else item.side or sides[unit]
    if cut:
        rules.notes.append(
            "The groups have changed, and the sides of the split did not fit them, so they were dealt afresh."
        )


def _cut_by_new_groups(tied: Mapping[str, list[Item]], rules: _Rules, past: _Past) -> set[str]:
    """A change of groups may show that the sides were wrong throughout. Keeping them then keeps little."""
    if not past.is_regrouped(item for members in tied.values() for item in members):
        return set()
    sides = {unit: {item.side for item in members} - {None} for unit, members in tied.items()}
    free = {unit for unit, members in tied.items() if not any(map(rules.fixed, members))}
    cut = {unit for unit in free if len(sides[unit]) > 1}
    training = [unit for unit, members in tied.items() for item in members if item.side == "train"]
    if sum(unit in cut for unit in training) <= NOTABLE_LOSS * len(training):
        cut = set()
    # A build from one folder too high takes the classes for groups, and so gives each class to one side.
    for known in grouped((_class(item), unit) for unit in free if sides[unit] for item in tied[unit]).values():
        if len(set(known)) >= _MANY_UNITS and len(set().union(*(sides[unit] for unit in known))) == 1:
            cut.update(known)
    return cut


def _photos(items: Iterable[Item]) -> Counter[str]:
    return Counter(label for label, _ in {(_class(item), photo(item)) for item in items})


def _winner(sides: Iterable[Side | None]) -> Side | None:
    return max(filter(None, sides), key=SIDES.index, default=None)


def _class(item: Item) -> str:
    return item.label or ""


def _drop_leaks(items: list[Item]) -> None:
    """Losers are dropped, never moved, so growth cannot put a picture that was trained on into the test split."""
    for members in gather(items, lambda item: item.unit).values():
        winner = _winner(item.side for item in members)
        copied, shown = (
            {getattr(i, tie) for i in members if i.side == winner} - {None} for tie in ("cluster", "scene")
        )
        for item in members:
            if item.side != winner:
                by_scene = item.scene in shown or (item.scene and item.group is None)
                what = "a copy" if item.cluster in copied else "the same scene" if by_scene else "the same person"
                item.drop(Reason.LEAK, f"{what} is in the {winner} split")


def _weigh_losses(items: list[Item], rules: _Rules, split: Split) -> list[str]:
    training = [item for item in items if item.side == "train" and item.reason in (None, Reason.LEAK)]
    given = {item.unit for item in items if item.kept and rules.fixed(item)}
    total = len(set(map(photo, training)))
    forced, merged = (
        len({photo(item) for item in training if not item.kept and (item.unit in given) is is_given})
        for is_given in (True, False)
    )
    if 2 * forced > total:
        raise UserError(
            f"The split {'by year' if rules.by == 'year' else 'that came with the data'} leaks: {forced:,} of its "
            f"{total:,} training pictures have a copy, their scene or their group in a held-out split, and dropping "
            "them would leave too little. To split afresh, run with --split random, or put `split: {by: random}` in "
            "the recipe. A benchmark can keep its split with `split: {keep_leaks: true}`."
        )
    if merged > NOTABLE_LOSS * total:
        return [
            f"{merged:,} of {total:,} training pictures are dropped, since they proved to be tied to pictures that "
            f"are held out. To use them all, split afresh with `split: {{seed: {split.seed + 1}}}` in the recipe."
        ]
    return []


def _drop_duplicates(items: list[Item], whole: Callable[[Item], bool], rank: Rank) -> None:
    for copies in gather(items, lambda item: item.cluster).values():
        for item in sorted(copies, key=rank)[1:]:
            if whole(item):
                item.flags.append(Reason.DUPLICATE.value)
            else:
                item.drop(Reason.DUPLICATE)
