"""Which of the usable pictures stay: reviews, quality, labels, placeholders and class screening."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from picmill.core.errors import UserError
from picmill.core.grouping import K, grouped
from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.recipe.recipe import Classes

# One picture under this many classes, or this many people, shows none of them.
PLACEHOLDER_CLASSES = 3
PLACEHOLDER_GROUPS = 5
FEWEST_SWATCHES = 10
RESTORABLE = (Reason.BLANK, Reason.TOO_SMALL)


def gather(items: Iterable[Item], key: Callable[[Item], K | None]) -> dict[K, list[Item]]:
    """The kept items by `key`, less those for which it is None."""
    return grouped((value, item) for item in items if item.kept and (value := key(item)) is not None)


def apply_reviews(items: list[Item], reviews: Mapping[str, Mapping[str, Any]]) -> None:
    for item in items:
        match reviews.get(item.picture or ""):
            case {"action": "drop"}:
                item.drop(Reason.REVIEWED)
            case {"action": "relabel", "label": label}:
                item.given_label = item.label if item.label != label else None
                item.label, item.label_by = label, "person"
            case {"action": "keep"}:
                item.flags = []
                if item.reason in RESTORABLE:
                    item.reason = None


def restore_swatches(items: list[Item]) -> None:
    """Where most pictures of several classes are plain, the colour is the subject."""
    blank = [item for item in items if item.reason is Reason.BLANK]
    varied = len({item.picture for item in blank}) >= FEWEST_SWATCHES and len({item.label for item in blank}) > 1
    if varied and len(blank) > sum(item.kept for item in items):
        for item in blank:
            item.reason = None


def restore_given_test(items: list[Item], whole: Callable[[Item], bool]) -> None:
    for item in items:
        if item.picture and item.reason in RESTORABLE and whole(item):
            item.flags.append(str(item.reason))
            item.reason = None


def drop_unlabelled(items: list[Item]) -> None:
    """A dataset with no labels at all is a plain collection, and keeps them."""
    if any(item.kept and item.label is not None for item in items):
        for item in items:
            if item.kept and item.label is None:
                item.drop(Reason.NO_LABEL)


def drop_conflicts(items: list[Item], whole: Callable[[Item], bool], chosen: set[str]) -> None:
    """Copies that disagree about their class are all dropped, unless a review chose one of them."""
    for copies in gather(items, lambda item: item.cluster).values():
        labels = {item.label for item in copies}
        right = {item.label for item in copies if item.picture in chosen}
        if len(right) == 1:
            wrong, reason = [item for item in copies if item.label not in right], Reason.LABEL_CONFLICT
        elif len(labels) >= PLACEHOLDER_CLASSES or len({item.group for item in copies}) >= PLACEHOLDER_GROUPS:
            wrong, reason = copies, Reason.PLACEHOLDER
        else:
            wrong, reason = copies if len(labels) > 1 else [], Reason.LABEL_CONFLICT
        detail = "also listed as " + ", ".join(sorted(map(str, labels))[:5]) if len(labels) > 1 else None
        for item in wrong:
            if whole(item):
                item.flags.append(reason.value)
            else:
                item.drop(reason, detail)


def screen_classes(items: list[Item], settings: Classes) -> list[str]:
    classes = gather(items, lambda item: item.label)
    absent = [label for label in settings.include if label not in classes]
    if classes and settings.include and absent == settings.include:
        raise UserError(
            f"None of the classes under `classes.include` was found. The data has {', '.join(sorted(classes)[:20])}."
        )
    for label, members in classes.items():
        years = len({item.year for item in members} - {None})
        pictures = len({item.cluster or item.picture for item in members})
        if label in settings.exclude or (settings.include and label not in settings.include):
            why = "left out by the recipe"
        elif years < settings.min_years:
            why = f"{years} years, and min_years is {settings.min_years}"
        elif pictures < settings.min_images:
            why = f"{pictures} pictures, and min_images is {settings.min_images}"
        else:
            continue
        for item in members:
            item.drop(Reason.CLASS_SCREENED, why)
    return [f"No usable picture was found for these included classes: {', '.join(absent)}."] if absent else []
