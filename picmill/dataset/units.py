"""What must lie on one side: a picture's copies, its scene and its group."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from picmill.core.grouping import grouped
from picmill.core.hashing import fingerprint
from picmill.core.item import Item, Side
from picmill.core.reasons import Reason
from picmill.dataset.copies.clusters import connected, named, neighbours
from picmill.dataset.curation import PLACEHOLDER_GROUPS, gather

# An edit is what is to be learnt when this share of a class, and this many photos, are also in another class, edited.
EDITED_SHARE, EDITED_PHOTOS = 0.4, 5
# A class is one scene even with lone pictures beside it, if they are too few to test on.
STRAY_SHARE, STRAY_PICTURES = 0.1, 10

Opened = set[tuple[str | None, str | None]]  # scenes that are split inside, each for one class


def photo(item: Item) -> str:
    """Equal for copies."""
    return item.cluster or item.picture or ""


def name_clusters(items: Iterable[Item], key: Callable[[Item], object]) -> None:
    """Items with equal keys are copies, and are named after the smallest id among them."""
    for copies in grouped((key(item), item) for item in items if item.picture).values():
        name = min(item.picture or "" for item in copies) if len(copies) > 1 else None
        for item in copies:
            item.cluster = name


def separate_edited_classes(items: list[Item], pixels: Callable[[Item], str]) -> bool:
    """Where the class is a colour or a rotation, copies count only within a class. Returns whether that is so."""
    labels_of = {key: {item.label for item in same} for key, same in gather(items, pixels).items()}

    def version(item: Item) -> object:
        """The very same pixels under two classes are a conflict in any data."""
        same = pixels(item)
        return (item.label,) if len(labels_of.get(same, ())) < 2 else same

    edited: Counter[str | None] = Counter()
    for copies in gather(items, lambda item: item.cluster).values():
        if len(labels := {item.label for item in copies if version(item) == (item.label,)}) > 1:
            edited.update(labels)
    classes = gather(items, lambda item: item.label)
    sizes = {label: len(set(map(photo, members))) for label, members in classes.items()}
    learnt = {label for label, size in sizes.items() if edited[label] >= max(EDITED_PHOTOS, EDITED_SHARE * size)}
    if learnt:
        name_clusters(items, lambda item: (photo(item), version(item) if item.label in learnt else None))
    return bool(learnt)


def name_scenes(items: list[Item], scenes: Mapping[str, str], details: Mapping[str, str]) -> None:
    """The user has told the groups apart, so a like look does not join two of them: it takes the same detail."""
    found = grouped((scenes[item.picture or ""], item) for item in filter(_links, items) if item.picture in scenes)
    for members in found.values():
        counts = Counter(group for group, _ in {(item.group, photo(item)) for item in members} if group is not None)
        by_detail = grouped({(details[item.picture or ""], item.group) for item in members if item.picture in details})
        tied = {group for groups in by_detail.values() if len(groups) > 1 for group in groups if group is not None}
        tied = tied or set(sorted(counts, key=lambda group: (-counts[group], group))[:1])
        # What many groups share is a studio, not a moment.
        members = [
            item for item in members if item.group is None or (item.group in tied and len(tied) < PLACEHOLDER_GROUPS)
        ]
        if len(set(map(photo, members))) > 1:
            name = fingerprint("scene", min(item.picture or "" for item in members))
            for item in members:
                item.scene = name


def one_scene_classes(items: list[Item], side_of: Callable[[Item], Side | None]) -> Opened:
    """A scene that was split inside stays so while it is most of its class, since closing it would empty training."""
    opened: Opened = set()
    for label, members in gather(items, lambda item: (item.label,)).items():
        scenes = Counter(scene for scene, _ in {(item.scene, photo(item)) for item in members})
        total, lone = scenes.total(), scenes.pop(None, 0)
        for scene, size in scenes.most_common(1):
            whole = size + lone == total and lone < STRAY_PICTURES and lone <= STRAY_SHARE * total
            if whole or (
                2 * size > total and len({side_of(item) for item in members if item.scene == scene} - {None}) > 1
            ):
                opened.add((scene, *label))
    return opened


def join_units(items: list[Item], opened: Opened) -> None:
    linking = [(f"picture/{photo(item)}", item) for item in items if _links(item)]
    ties = [(node, f"group/{item.group}") for node, item in linking if item.group is not None]
    for node, item in linking:
        if item.scene and item.kept and (item.scene, item.label) not in opened:
            ties.append((node, f"scene/{item.scene}"))
    roots = named(connected(neighbours(ties)))
    for node, item in linking:
        item.unit = fingerprint(roots.get(node, node))


def _links(item: Item) -> bool:
    """Dropped copies still show that two groups are one person; blanks and placeholders show nothing."""
    return bool(item.picture) and item.reason not in (Reason.PLACEHOLDER, Reason.BLANK)
