"""What a model scored on the test split, and what that score is worth."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, field_validator

from picmill.core.grouping import grouped
from picmill.core.wording import counted, percent, span
from picmill.evaluation.intervals import Interval, accuracy_interval, balanced_interval, paired_interval
from picmill.evaluation.predictions import Predictions

_SIGNIFICANCE = 0.05
_UNEQUAL = 1.5  # the largest tested class over the smallest, from which the verdict weighs them alike
_BINS = 10
_CONFIDENCES = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_TOP_K = (2, 3, 5)


class ClassScore(BaseModel):
    name: str
    pictures: int
    predicted: int
    precision: float  # 0 for a class that was never predicted
    recall: float  # 0 for a class with no test picture
    f1: float


class Slice(BaseModel):
    """The test pictures of one year or one source."""

    name: str
    pictures: int
    units: int
    accuracy: float
    interval: Interval
    baseline: float


class Headline(BaseModel):
    """The figure that the verdict rests on."""

    accuracy: float
    interval: Interval
    baseline: float


class Bin(BaseModel):
    """The answers given with about the same confidence."""

    pictures: int
    confidence: float
    accuracy: float


class Level(BaseModel):
    """The answers that are left when unfamiliar pictures, and those below a confidence, are turned away."""

    confidence: float
    pictures: int
    accuracy: float
    interval: Interval


class Scores(BaseModel):
    """Holds no picture id, URL or group name, so forgetting a picture leaves it as it is."""

    accuracy: float
    interval: Interval
    baseline: float  # the accuracy of always answering the test split's commonest class
    commonest: str
    verdict: Literal["above_baseline", "inconclusive"]
    finding: str  # the verdict in words
    caveats: dict[str, str]  # by kind
    sentence: str  # the finding, then the caveats
    pictures: int
    units: int
    balanced_accuracy: float
    macro_f1: float
    top_k: dict[int, float]
    log_loss: float
    calibration_error: float
    calibration: list[Bin]
    one_off: float | None  # right or a neighbour, for ordered classes
    mse: float | None = None  # for a target that draws
    classes: list[ClassScore]
    confusion: list[list[int]]  # true class by predicted class, in the order of `classes`
    by_year: list[Slice]
    by_source: list[Slice]
    balanced: Headline | None = None  # where the classes are unequal
    unfamiliar: int | None = None  # test pictures; the other figures count their nearest class as the answer
    levels: list[Level] = []

    @property
    def headline(self) -> Headline:
        return self.balanced or Headline(accuracy=self.accuracy, interval=self.interval, baseline=self.baseline)

    @field_validator("caveats", mode="before")
    @classmethod
    def _from_format_1(cls, caveats: Any) -> Any:
        """It stored them with no kinds."""
        return {str(number): text for number, text in enumerate(caveats)} if isinstance(caveats, list) else caveats


def score(
    predictions: Predictions,
    *,
    ordered: Sequence[str] = (),
    own: Mapping[str, float] | None = None,
    caveats: Mapping[str, str] | None = None,
) -> Scores:
    """`own` are the metrics of the target."""
    caveats = dict(caveats or {})
    whole = _slice("", predictions, np.arange(len(predictions.items)))
    best_guess = np.bincount(predictions.truth).argmax()
    commonest = predictions.names[best_guess]
    classes, confusion = _by_class(predictions, ordered)
    tested = [entry for entry in classes if entry.pictures]
    mean_recall, balanced = float(np.mean([entry.recall for entry in tested])), None
    if max(entry.pictures for entry in tested) >= _UNEQUAL * min(entry.pictures for entry in tested):
        interval = balanced_interval(predictions.right, predictions.units, predictions.truth)
        balanced = Headline(accuracy=mean_recall, interval=interval, baseline=1 / len(tested))
        above = interval[0] > balanced.baseline
        finding = _balanced_finding(whole, commonest, balanced)
    else:
        # The baseline is measured on the same few units as the model, so the lead over it must hold unit by unit too.
        gains = predictions.right.astype(np.int8) - (predictions.truth == best_guess)
        above = whole.interval[0] > whole.baseline and paired_interval(gains, predictions.units, _SIGNIFICANCE)[0] > 0
        finding = _finding(whole, commonest, above)
    calibration = _calibration(predictions)
    given = _given_to_truth(predictions)
    return Scores(
        **whole.model_dump(exclude={"name"}),
        commonest=commonest,
        verdict="above_baseline" if above else "inconclusive",
        finding=finding,
        caveats=caveats,
        sentence=" ".join([finding, *caveats.values()]),
        balanced_accuracy=mean_recall,
        balanced=balanced,
        macro_f1=float(np.mean([entry.f1 for entry in classes if entry.pictures or entry.predicted])),
        top_k=_top_k(predictions, given),
        log_loss=float(-np.log(np.maximum(given.astype(np.float64), np.finfo(np.float64).eps)).mean()),
        calibration_error=sum(b.pictures * abs(b.accuracy - b.confidence) for b in calibration) / whole.pictures,
        calibration=calibration,
        unfamiliar=None if predictions.unfamiliar is None else predictions.unfamiliar.sum(),
        levels=_levels(predictions),
        one_off=_one_off(predictions, ordered) if ordered else None,
        **own or {},
        classes=classes,
        confusion=confusion.tolist(),
        by_year=_slices(predictions, [item.year for item in predictions.items]),
        by_source=_slices(predictions, [item.origin for item in predictions.items]),
    )


def _tested(whole: Slice) -> str:
    groups = f" in {counted(whole.units, 'independent group')}" if whole.units < whole.pictures else ""
    return counted(whole.pictures, "test picture") + groups


def _balanced_finding(whole: Slice, commonest: str, balanced: Headline) -> str:
    figure = (
        f"{percent(balanced.accuracy)} right with the unequal classes weighed alike "
        f"(95% interval {span(balanced.interval)})"
    )
    guessing = f"any fixed answer gets {percent(balanced.baseline)}"
    if balanced.interval[0] > balanced.baseline:
        verdict = f"Better than guessing: {figure}, where {guessing}."
    else:
        doubt = "could be luck" if balanced.accuracy > balanced.baseline else "is no better than guessing"
        verdict = f"Inconclusive: {figure} {doubt}, since {guessing}."
    return (
        f"{verdict} Of the {_tested(whole)}, {percent(whole.accuracy)} are right, and always answering “{commonest}” "
        f"gets {percent(whole.baseline)}."
    )


def _finding(whole: Slice, commonest: str, above: bool) -> str:
    figure = f"{percent(whole.accuracy)} right on {_tested(whole)} (95% interval {span(whole.interval)})"
    guessing = f"always answering “{commonest}” gets {percent(whole.baseline)}"
    if above:
        return f"Better than guessing: {figure}, where {guessing}."
    if whole.baseline == 1:
        return (
            f"Inconclusive: {figure}, but all of them are “{commonest}”, so the score cannot tell a model from a guess."
        )
    if whole.accuracy <= whole.baseline:
        return f"Inconclusive: {figure} is no better than guessing, since {guessing}."
    if whole.interval[0] > whole.baseline:
        return f"Inconclusive: {figure} could be luck, since {guessing} and that figure is uncertain too."
    return f"Inconclusive: {figure} could be luck, since {guessing}."


def _slice(name: str, predictions: Predictions, rows: np.ndarray) -> Slice:
    right, units = predictions.right[rows], predictions.units[rows]
    return Slice(
        name=name,
        pictures=len(rows),
        units=len(np.unique(units)),
        accuracy=right.mean(),
        interval=accuracy_interval(right, units),
        baseline=np.bincount(predictions.truth[rows]).max() / len(rows),
    )


def _slices(predictions: Predictions, keys: Sequence[str | int | None]) -> list[Slice]:
    rows = grouped(("unknown" if key is None else str(key), row) for row, key in enumerate(keys))
    if list(rows) == ["unknown"]:
        return []
    return [_slice(name, predictions, np.array(rows[name])) for name in sorted(rows)]


def _by_class(predictions: Predictions, ordered: Sequence[str]) -> tuple[list[ClassScore], np.ndarray]:
    names, size = predictions.names, len(predictions.names)
    place = {name: position for position, name in enumerate(ordered)}
    order = sorted(range(size), key=lambda index: (place.get(names[index], len(place)), names[index]))
    counts = np.bincount(predictions.truth * size + predictions.guess, minlength=size * size).reshape(size, size)
    confusion = counts[np.ix_(order, order)]
    classes = [
        ClassScore(
            name=names[index],
            pictures=actual,
            predicted=predicted,
            precision=hits / max(predicted, 1),
            recall=hits / max(actual, 1),
            f1=2 * hits / max(actual + predicted, 1),
        )
        for index, hits, actual, predicted in zip(
            order, confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0), strict=True
        )
    ]
    return classes, confusion


def _given_to_truth(predictions: Predictions) -> np.ndarray:
    """The probability of each item's label: 0 for a label that the model does not know."""
    known = predictions.truth < len(predictions.classes)
    return predictions.probabilities[np.arange(len(known)), predictions.truth * known] * known


def _top_k(predictions: Predictions, given: np.ndarray) -> dict[int, float]:
    size = len(predictions.classes)
    # Ties go to the earlier class, as they do for the model's answer.
    tied_before = (predictions.probabilities == given[:, None]) & (np.arange(size) < predictions.truth[:, None])
    ahead = ((predictions.probabilities > given[:, None]) | tied_before).sum(axis=1)
    return {k: float((ahead < k).mean()) for k in _TOP_K if k < size}


def _calibration(predictions: Predictions) -> list[Bin]:
    bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], predictions.confidence)
    return [
        Bin(
            pictures=rows.sum(), confidence=predictions.confidence[rows].mean(), accuracy=predictions.right[rows].mean()
        )
        for rows in (bins == number for number in np.unique(bins))
    ]


def _levels(predictions: Predictions) -> list[Level]:
    familiar = True if predictions.unfamiliar is None else ~predictions.unfamiliar
    answered = {least: np.flatnonzero(familiar & (predictions.confidence >= least)) for least in _CONFIDENCES}
    return [
        Level(
            confidence=least, **_slice("", predictions, rows).model_dump(include={"pictures", "accuracy", "interval"})
        )
        for least, rows in answered.items()
        if len(rows)
    ]


def _one_off(predictions: Predictions, ordered: Sequence[str]) -> float:
    place = np.array([ordered.index(name) if name in ordered else np.nan for name in predictions.names])
    return float((predictions.right | (np.abs(place[predictions.truth] - place[predictions.guess]) <= 1)).mean())
