"""What the test split shared with the rest of the data, and the caveats that a score must carry."""

from collections.abc import Sequence

from pydantic import BaseModel

from picmill.dataset.item import Item
from picmill.evaluation.wording import counted, listed


class Audit(BaseModel):
    """Counts of test pictures, but for `removed`."""

    pictures: int
    leaked: int  # had a copy or the same person on the training or validation side, as the data came
    copies: int
    copies_in_training: int  # the part of `copies` whose copy was on the training side itself
    same_person: int
    removed: int  # training and validation pictures dropped that were tied to a test picture
    remaining: int  # still have a copy or the same person there
    sentence: str


def audit(items: Sequence[Item]) -> Audit:
    test = [item for item in items if item.split == "test"]
    came = [item for item in items if item.side in ("train", "val")]
    copies, same_person = _sharing(test, came, "cluster"), _sharing(test, came, "group")
    used, dropped = [item for item in came if item.kept], [item for item in came if not item.kept]
    found = Audit(
        pictures=len(test),
        leaked=len(copies | same_person),
        copies=len(copies),
        copies_in_training=len(_sharing(test, [item for item in came if item.side == "train"], "cluster")),
        same_person=len(same_person),
        removed=len(_sharing(dropped, test, "cluster", "group", "unit")),
        remaining=len(_sharing(test, used, "cluster", "group")),
        sentence="",
    )
    return found.model_copy(update={"sentence": _sentence(found, grouped=any(item.group for item in test))})


def caveats(items: Sequence[Item], *, faces: bool, leaks_kept: bool) -> list[str]:
    kept = [item for item in items if item.kept]
    notes = []
    if leaks_kept:
        notes.append(
            f"Benchmark score with leaks left in: {counted(audit(items).remaining, 'test picture')} had a copy or the "
            "same person in the training or validation data, so expect less on new pictures."
        )
    if faces and (ungrouped := sum(item.group is None for item in kept)):
        which = "these faces" if ungrouped == len(kept) else f"{ungrouped:,} of these faces"
        notes.append(
            f"No groups are known for {which}, so the same person may be on both sides of the split "
            "and the score may be too high."
        )
    trained, tested = ({str(item.label) for item in kept if item.split == side} for side in ("train", "test"))
    if untested := sorted(trained - tested):
        notes.append(f"Trained on but not tested: {listed(untested)}.")
    if untrained := sorted(tested - trained):
        notes.append(f"Tested but not trained on, so always counted wrong: {listed(untrained)}.")
    return notes


def _sharing(these: Sequence[Item], those: Sequence[Item], *ties: str) -> set[int]:
    """The positions in `these` of the items that share a value of one of the fields `ties` with any of `those`."""
    positions: set[int] = set()
    for tie in ties:
        values = {getattr(item, tie) for item in those} - {None}
        positions.update(position for position, item in enumerate(these) if getattr(item, tie) in values)
    return positions


def _sentence(found: Audit, grouped: bool) -> str:
    tie = "a copy or the same person" if grouped else "a copy"
    tested = counted(found.pictures, "test picture")
    if not found.leaked:
        return f"None of the {tested} had {tie} in the training or validation data."
    came = f"As the data came, {found.leaked:,} of {tested} had {tie} in the training or validation data."
    if found.remaining:
        return f"{came} {found.remaining:,} still do, because leaks were left in."
    return f"{came} Dropping {counted(found.removed, 'picture')} from those sides left no such leak."
