"""What the test split shared with the rest of the data."""

from collections.abc import Sequence

from pydantic import BaseModel

from picmill.core.item import Item
from picmill.core.wording import counted

TIES = ("cluster", "scene", "group")


class Audit(BaseModel):
    """Counts of test pictures, but for `removed`."""

    pictures: int
    leaked: int  # had a copy, their scene or their group on the training or validation side, as the data came
    copies: int
    copies_in_training: int  # the part of `copies` whose copy was on the training side itself
    same_scene: int
    same_person: int
    removed: int  # training and validation pictures dropped that were tied to a test picture
    remaining: int  # still have a copy, their scene or their group there
    sentence: str


def audit(items: Sequence[Item], scenes_sought: bool) -> Audit:
    test = [item for item in items if item.split == "test"]
    came = [item for item in items if item.side in ("train", "val")]
    copies, same_scene, same_person = (_sharing(test, came, tie) for tie in TIES)
    used, dropped = [item for item in came if item.kept], [item for item in came if not item.kept]
    found = Audit(
        pictures=len(test),
        leaked=len(copies | same_scene | same_person),
        copies=len(copies),
        copies_in_training=len(_sharing(test, [item for item in came if item.side == "train"], "cluster")),
        same_scene=len(same_scene - copies),
        same_person=len(same_person),
        removed=len(_sharing(dropped, test, *TIES, "unit")),
        remaining=len(_sharing(test, used, *TIES)),
        sentence="",
    )
    sentence = _sentence(found, scenes_sought, grouped=any(item.group for item in test))
    return found.model_copy(update={"sentence": sentence})


def _sharing(these: Sequence[Item], those: Sequence[Item], *ties: str) -> set[int]:
    """The positions in `these` of the items that share a value of one of the fields `ties` with any of `those`."""
    positions: set[int] = set()
    for tie in ties:
        values = {getattr(item, tie) for item in those} - {None}
        positions.update(position for position, item in enumerate(these) if getattr(item, tie) in values)
    return positions


def _sentence(found: Audit, scenes: bool, grouped: bool) -> str:
    """It names what was looked for, and what was not."""
    *first, last = ["a copy", *["the same scene"] * scenes, *["the same group"] * grouped]
    tie = f"{', '.join(first)} or {last}" if first else last
    tested = counted(found.pictures, "test picture")
    came = f"As the data came, {found.leaked:,} of {tested} had {tie} in the training or validation data."
    if not found.leaked:
        sentences = [f"None of the {tested} was found to have {tie} in the training or validation data."]
    elif found.remaining:
        sentences = [came, f"{found.remaining:,} still do."]
    else:
        sentences = [came, f"Dropping {counted(found.removed, 'picture')} from those sides left no such leak."]
    if not scenes:
        sentences.append("Scenes, such as the frames of one video, were not looked for.")
    if not grouped:
        sentences.append("With no groups given, the same person or thing on another occasion is not recognised.")
    return " ".join(sentences)
