"""Which of some labelled pictures are new to a model, and how their classes go with its own."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from picmill.core.errors import UserError
from picmill.core.grouping import grouped
from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.core.wording import listed
from picmill.dataset import units
from picmill.dataset.relating import Relations

_USABLE = (None, Reason.DUPLICATE, Reason.LABEL_CONFLICT, Reason.PLACEHOLDER)


def match_classes(items: Sequence[Item], classes: Sequence[str]) -> dict[str, str]:
    """Gives the model's spelling to labels that differ from one of its classes in letter case alone. Returns those."""
    labels = sorted({item.label for item in items if item.kept and item.label is not None})
    if not labels:
        raise UserError(
            "These pictures have no classes, so there is nothing to score. Put each class in a folder of its own, as "
            f"in {classes[0]}/1.jpg, or use `picmill predict` for the answers alone."
        )
    spellings = grouped((name.casefold(), name) for name in classes)
    respelt = {
        label: found[0]
        for label in labels
        if label not in classes and len(found := spellings.get(label.casefold(), [])) == 1
    }
    if not respelt and set(labels).isdisjoint(classes):
        raise UserError(
            f"The model knows none of the classes of these pictures: {listed(labels)}. Its own are "
            f"{listed(classes, 20)}. Rename the folders, or give the source `aliases` in a recipe."
        )
    for item in items:
        item.label = item.label and respelt.get(item.label, item.label)
    return respelt


def leave_out_known(
    items: Sequence[Item],
    earlier: Sequence[Item],
    sides: Collection[str],
    relations: Relations,
    hashed: Collection[str],
) -> list[Item]:
    """Drops what the model knows, and makes the rest test pictures. Returns `earlier`, tied by the same names.

    The model learnt from those of `earlier` that are on `sides`, and from the pictures with the `hashed` ids.
    """
    new, earlier = ([replace(item, scene=None, unit=None) for item in each] for each in (items, earlier))
    together = [*new, *earlier]
    units.name_clusters(together, lambda item: relations.copies.get(item.picture or "", item.picture))
    units.name_scenes(together, relations.scenes, relations.details)
    # Only a scene that the model's own data had to split ties nothing. A new film is one observation.
    units.join_units(together, units.one_scene_classes(earlier, lambda item: item.split))
    learnt = [*(item for item in earlier if item.split in sides), *(item for item in new if item.picture in hashed)]
    photos, tied = set(map(units.photo, learnt)), {item.unit for item in learnt} - {None}
    for item, among_all in zip(items, new, strict=True):
        item.scene, item.unit = among_all.scene, among_all.unit
        if item.reason in _USABLE and units.photo(among_all) in photos:
            item.drop(Reason.SEEN)
        elif item.kept and item.unit in tied:
            item.drop(Reason.RELATED)
        item.split = item.side = "test" if item.kept else None
    return earlier
