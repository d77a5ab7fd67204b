"""Whether a new model replaces the current one."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from picmill.dataset.item import Item
from picmill.evaluation.intervals import Interval, paired_interval
from picmill.evaluation.predictions import Predictions
from picmill.evaluation.scores import Scores
from picmill.evaluation.wording import counted, listed, percent, points
from picmill.recipe.gate import Gate

_ROUNDING = 1e-9  # so that a loss of exactly the margin passes
_MARKS = ("id", "picture", "original", "cluster", "group")


class Decision(BaseModel):
    promoted: bool
    reason: str
    difference: float | None = None  # new minus current accuracy on the shared test pictures
    interval: Interval | None = None  # paired, by unit
    units: int = 0


def unseen(test: Sequence[Item], current_items: Sequence[Item], now_items: Sequence[Item]) -> list[int]:
    """The positions in the new test split of the pictures whose unit neither model trained or tuned on."""
    used = [*current_items, *(item for item in now_items if item.split in ("train", "val"))]
    seen = {mark: {getattr(item, mark) for item in used} - {None} for mark in _MARKS}

    def known(item: Item) -> bool:
        return any(getattr(item, mark) in values for mark, values in seen.items())

    touched = {item.unit for item in (*now_items, *test) if item.unit and known(item)}
    return [position for position, item in enumerate(test) if item.unit not in touched and not known(item)]


def decide(
    new: Predictions | None,
    current: Predictions | None,
    settings: Gate,
    *,
    first: bool,
    current_forgotten: bool,
    new_scores: Scores,
    current_scores: Scores | None = None,
) -> Decision:
    """`new` and `current` cover the same items, those from `unseen`.

    `current_scores` are the current model's on its own test split; without them it is taken to have beaten guessing.
    """
    if first:
        return Decision(promoted=True, reason="Promoted: it is the first model.")
    if current_forgotten:
        return Decision(promoted=True, reason="Promoted: the model before it was trained on forgotten pictures.")
    sound = new_scores.verdict == "above_baseline"
    if new is None or current is None or not new.items:
        return Decision(
            promoted=sound,
            reason=f"{_outcome(sound)}: no test picture is new to both models, so they cannot be compared, and "
            f"this one {'beats' if sound else 'is not shown to beat'} guessing on its own test split.",
        )

    gains = new.right.astype(np.int8) - current.right
    difference, interval = float(gains.mean()), paired_interval(gains, new.units)
    units = len(np.unique(new.units))
    margin = f"the {settings.margin * 100:g}-point margin"
    promoted = False
    if difference < -settings.margin - _ROUNDING:
        why = f"it is worse than the model before it by more than {margin}"
    elif not sound and (current_scores is None or current_scores.verdict == "above_baseline"):
        # When the test labels are scrambled too, both models score like guesses and the margin alone would pass.
        why = "its own score is inconclusive, and such a model does not replace one that beat guessing"
    elif not sound and units < settings.min_units:
        why = f"its own score is inconclusive, and a comparison needs {settings.min_units} shared observations"
    else:
        promoted = True
        if units < settings.min_units:
            why = f"it beats guessing on its own test split, and is within {margin} on the little shared test data"
        elif difference == 0:
            why = "it ties with the model before it, and a tie goes to the newer model"
        elif difference > 0:
            why = "it scores higher than the model before it"
        else:
            why = f"it scores lower than the model before it, but within {margin}"
    evidence = (
        f"On {counted(units, 'test observation')} new to both, it got {percent(new.right.mean())} against "
        f"{percent(current.right.mean())}: {points(difference)} points "
        f"(95% interval {points(interval[0])} to {points(interval[1])})."
    )
    reason = " ".join([f"{_outcome(promoted)}: {why}.", evidence, *_class_changes(new.classes, current.classes)])
    return Decision(promoted=promoted, reason=reason, difference=difference, interval=interval, units=units)


def _outcome(promoted: bool) -> str:
    return "Promoted" if promoted else "Refused"


def _class_changes(new: Sequence[str], current: Sequence[str]) -> list[str]:
    notes = []
    if added := sorted(set(new) - set(current)):
        notes.append(f"Classes added, which the earlier model always gets wrong: {listed(added)}.")
    if removed := sorted(set(current) - set(new)):
        notes.append(f"Classes removed: {listed(removed)}.")
    return notes
