"""Sides that cannot leak: one person's photos and all their copies end in one split."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from picmill.dataset import curation
from picmill.dataset.curation import gather
from picmill.dataset.item import SIDES, Item, Side
from picmill.errors import UserError
from picmill.hashing import fingerprint, fraction
from picmill.reasons import Reason
from picmill.recipe.recipe import Classes, Split

Rank = Callable[[Item], tuple[Any, ...]]


def settle(
    items: list[Item],
    clusters: Mapping[str, str],
    quality: Mapping[str, float],
    reviews: Mapping[str, Mapping[str, Any]],
    classes: Classes,
    split: Split,
) -> list[str]:
    """Give every item a split or a reason, whatever their order. Returns notes for the user."""
    by = split.by or ("source" if any(item.given_split for item in items) else "random")
    chosen = {picture for picture, review in reviews.items() if review["action"] == "keep"}

    def whole(item: Item) -> bool:
        """A test split that came with the data stays whole, so that scores compare with published ones."""
        return by == "source" and item.given_split == "test"

    def rank(item: Item) -> tuple[Any, ...]:
        picture = item.picture or ""
        return picture not in chosen, -quality[picture], picture, item.group or "", item.year or 0, item.source or ""

    repeats = Counter(item.picture for item in items)
    for item in items:
        if item.picture:
            item.cluster = clusters.get(item.picture) or (item.picture if repeats[item.picture] > 1 else None)
    curation.apply_reviews(items, reviews)
    curation.restore_given_test(items, whole)
    curation.drop_unlabelled(items)
    if not split.keep_leaks:
        curation.drop_conflicts(items, whole, chosen)
    _join_units(items)
    notes = curation.screen_classes(items, classes)
    notes += _assign_sides(items, by, split, rank)
    if not split.keep_leaks:
        _drop_leaks(items)
        _drop_duplicates(items, whole, rank)
    for repeated in gather(items, lambda item: item.picture).values():
        repeated.sort(key=lambda item: (item.side, item.label or "", rank(item)))
        for number, item in enumerate(repeated, 1):
            item.split = item.side
            item.id = item.picture if number == 1 else f"{item.picture}-{number}"
    return notes


def _join_units(items: list[Item]) -> None:
    """Dropped copies still show that two groups are one person; blanks and placeholders show nothing."""
    parents: dict[str, str] = {}

    def root(node: str) -> str:
        while (parent := parents.setdefault(node, node)) != node:
            parents[node] = parents[parent]
            node = parents[node]
        return node

    linking = [item for item in items if item.picture and item.reason not in (Reason.PLACEHOLDER, Reason.BLANK)]
    for item in linking:
        if item.group is not None:
            first, second = sorted((root(f"picture/{item.cluster or item.picture}"), root(f"group/{item.group}")))
            parents[second] = first
    for item in linking:
        item.unit = fingerprint(root(f"picture/{item.cluster or item.picture}"))


def _assign_sides(items: list[Item], by: str, split: Split, rank: Rank) -> list[str]:
    kept = [item for item in items if item.kept]
    given = {item.given_split for item in kept} - {None} if by == "source" else set()
    years = {label: {item.year for item in members} - {None} for label, members in gather(kept, _class).items()}
    if kept and by == "source" and not given:
        raise UserError("`split.by` is `source`, but the data has no split of its own. Use `random` or `year`.")
    if kept and by == "year" and not any(years.values()):
        raise UserError("`split.by` is `year`, but no picture has a year. Give the source a year column or pattern.")
    newest = {label: max(map(int, filter(None, found))) for label, found in years.items() if len(found) > 1}
    # Copies with no group follow the best of them, so that the hash cannot make a thumbnail the one that stays.
    leaders = {name: min(copies, key=rank).picture for name, copies in gather(kept, lambda item: item.cluster).items()}
    hashed_test = by != "year" and "test" not in given

    def side(item: Item) -> Side:
        if by == "source" and item.given_split in ("val", "test"):
            return item.given_split
        if by == "year" and item.year is not None and item.year == newest.get(_class(item)):
            return "test"
        content = item.picture if split.keep_leaks else leaders.get(item.cluster or "", item.picture)
        key = content if item.group is None else item.group
        if hashed_test and fraction(split.seed, "test", key) < split.test:
            return "test"
        return "val" if "val" not in given and in_validation(split, key) else "train"

    for item in items:
        if item.kept or item.reason in (Reason.LABEL_CONFLICT, Reason.PLACEHOLDER):
            item.side = side(item)
    notes = []
    if by == "year" and (untested := sorted(set(years) - set(newest))):
        notes.append(f"Classes with one year only are trained on but not tested: {', '.join(untested[:20])}.")
    if by == "source" and hashed_test:
        notes.append("The data has no labelled test split, so one was carved from its training split.")
    return notes


def in_validation(split: Split, key: str | None) -> bool:
    """Whether something that is not tested on is carved out of training."""
    return fraction(split.seed, "val", key) < split.val / (1 - split.test)


def _class(item: Item) -> str:
    return item.label or ""


def _drop_leaks(items: list[Item]) -> None:
    """Losers are dropped, never moved, so growth cannot put a picture that was trained on into the test split."""
    for members in gather(items, lambda item: item.unit).values():
        winner = max((item.side or "train" for item in members), key=SIDES.index)
        copied = {item.cluster for item in members if item.side == winner} - {None}
        for item in members:
            if item.side != winner:
                what = "a copy" if item.cluster in copied else "the same person"
                item.drop(Reason.LEAK, f"{what} is in the {winner} split")


def _drop_duplicates(items: list[Item], whole: Callable[[Item], bool], rank: Rank) -> None:
    for copies in gather(items, lambda item: item.cluster).values():
        for item in sorted(copies, key=rank)[1:]:
            if whole(item):
                item.flags.append(Reason.DUPLICATE.value)
            else:
                item.drop(Reason.DUPLICATE)
