"""Whether a new model replaces the current one. It does, unless there is evidence against it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel
from scipy.special import bdtr, ndtri

from picmill.core.wording import counted, listed, percent, points
from picmill.evaluation.intervals import Interval, paired_interval
from picmill.evaluation.predictions import Predictions
from picmill.evaluation.scores import Scores
from picmill.recipe.gate import Gate

# The level of the one-sided test for a loss. It is lax up to 100 units, where a real loss is hard to show, and then
# falls in step with them.
LAX, STRICT, FEW_UNITS = 0.097, 0.025, 100
MOST_DISAGREEMENT = 0.28  # of two equally good models; a worse one must not pass for noisy
COLLAPSE, CLASS_NOISE = 0.25, 0.01  # a fall in one class's recall, and the chance of it
SCRAMBLED = 0.25  # the share of pictures that changed class
_ROUNDING = 1e-9  # so that a loss of exactly the margin passes


class Decision(BaseModel):
    promoted: bool
    reason: str
    difference: float | None = None  # new minus current accuracy on the shared test pictures
    interval: Interval | None = None  # paired, by unit
    units: int = 0


@dataclass(frozen=True)
class Evidence:
    """`new` and `current` answer for the same test pictures, with no relative in either model's training."""

    new: Predictions | None
    current: Predictions | None  # under the classes' new names
    new_scores: Scores
    current_scores: Scores | None  # on its own test split; None once withdrawn
    losses: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # a class's pictures, then and now
    renamed: Mapping[str, str] = field(default_factory=dict)
    relabelled: float = 0.0


def decide(evidence: Evidence, settings: Gate, command: str) -> Decision:
    """`command` would promote the model all the same."""
    new, current = evidence.new, evidence.current
    compared, facts = Decision(promoted=True, reason=""), []
    worse = False
    if new is None or current is None:
        why = "no test picture is new to both models, and nothing speaks against the newer one"
    else:
        gains = new.right.astype(np.int8) - current.right
        difference, interval = float(gains.mean()), paired_interval(gains, new.units)
        compared.difference, compared.interval, compared.units = difference, interval, len(np.unique(new.units))
        beyond = difference < -settings.margin - _ROUNDING
        worse = beyond and _is_no_noise(gains, new.units)
        why = _standing(difference, beyond, settings)
        facts = [
            f"On {counted(compared.units, 'test observation')} new to both, it got {percent(new.right.mean())} against "
            f"{percent(current.right.mean())}: {points(difference)} points "
            f"(95% interval {points(interval[0])} to {points(interval[1])})."
        ]
        if added := sorted(set(new.classes) - set(current.classes)):
            facts.append(f"Classes added, which the earlier model always gets wrong: {listed(added)}.")
        if removed := sorted(set(current.classes) - set(new.classes) - set(evidence.losses)):
            facts.append(f"Classes removed: {listed(removed)}.")
    if evidence.renamed:
        facts.append(f"Classes renamed: {listed([f'{old} to {name}' for old, name in evidence.renamed.items()])}.")
    objection = (
        _lost(evidence)
        or (worse and f"it is worse than the model before it by more than {_margin(settings)}, and than noise explains")
        or _collapsed(evidence)
        or _guessing(evidence, compared.units, settings)
    )
    sentences = [f"Promoted: {why}.", *facts]
    if objection:
        sentences = [f"Refused: {objection}.", *facts, f"To use it all the same, run `{command}`."]
    return compared.model_copy(update={"promoted": not objection, "reason": " ".join(sentences)})


def _is_no_noise(gains: np.ndarray, units: np.ndarray) -> bool:
    sizes = np.bincount(units)
    observations = sizes.sum() ** 2 / (sizes @ sizes)
    level = max(STRICT, LAX * min(1, FEW_UNITS / observations))
    most = ndtri(1 - level) * np.sqrt(MOST_DISAGREEMENT / observations)
    return bool(paired_interval(gains, units, level)[1] < 0 or gains.mean() < -most)


def _margin(settings: Gate) -> str:
    return f"the {settings.margin * 100:g}-point margin"


def _standing(difference: float, beyond_margin: bool, settings: Gate) -> str:
    if difference > 0:
        return "it scores higher than the model before it"
    if difference == 0:
        return "it ties with the model before it, and a tie goes to the newer model"
    excuse = "by no more than noise explains" if beyond_margin else f"within {_margin(settings)}"
    return f"it scores lower than the model before it, but {excuse}"


def _lost(evidence: Evidence) -> str | None:
    fates = [
        f"the class {name} is gone"
        if not now
        else f"the class {name} went from {then:,} pictures to {now:,}"
        if now < then
        else f"the class {name} has nothing left to train on"
        for name, (then, now) in evidence.losses.items()
    ]
    return f"{listed(fates)}, and the recipe did not ask for that" if fates else None


def _collapsed(evidence: Evidence) -> str | None:
    """By a sign test on the units of each class."""
    new, current, falls = evidence.new, evidence.current, []
    if new is None or current is None:
        return None
    for label in np.unique(new.truth):
        rows = new.truth == label
        now, before = new.right[rows], current.right[rows]
        gains = np.bincount(new.units[rows], weights=now.astype(np.int8) - before)
        chance = bdtr(np.count_nonzero(gains > 0), np.count_nonzero(gains), 0.5)
        if before.mean() - now.mean() >= COLLAPSE and chance < CLASS_NOISE:
            falls.append(f"{new.names[label]} from {percent(before.mean())} to {percent(now.mean())}")
    return f"its recall falls for {listed(falls)}" if falls else None


def _guessing(evidence: Evidence, units: int, settings: Gate) -> str | None:
    """When the test labels are scrambled too, both models score like guesses, and no comparison shows it."""
    new, current = evidence.new_scores, evidence.current_scores
    if new.verdict == "above_baseline" or current is None or current.verdict != "above_baseline":
        return None
    if evidence.relabelled > SCRAMBLED:
        doubt = f"{percent(evidence.relabelled)} of the pictures changed class"
    elif new.headline.interval[1] < current.headline.interval[0]:
        doubt = "it lies far below that model's"
    elif units < settings.min_units:
        doubt = f"a comparison needs {settings.min_units} shared observations"
    else:
        return None
    return f"the model before it beat guessing, while its own score is inconclusive, and {doubt}"
