"""A model's report: one HTML file that works offline."""

import json
import platform
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from itertools import chain
from typing import Any

import numpy as np
from PIL import Image

from picmill.core.files import data_address
from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.core.wording import percent
from picmill.evaluation.audit import audit
from picmill.evaluation.gate import Decision
from picmill.evaluation.predictions import Predictions
from picmill.evaluation.scores import Scores
from picmill.report import inventory, plots
from picmill.report.markup import Pictures, jpeg_address, render, thumbnails
from picmill.targets.classes import Classes

_SAMPLES, _MISTAKES, _CLUSTERS, _COPIES, _PAIRS = 24, 12, 8, 4, 8


# From a row of the predictions to its marked picture, and the training pictures that are most like it.
Explain = Callable[[int], tuple[Image.Image, list[Item]]]


@dataclass(frozen=True, kw_only=True)
class Scored:
    """What any report shows: a model's answers for some pictures."""

    name: str
    model_version: str
    items: Sequence[Item]
    predictions: Predictions
    scores: Scores
    plan_title: str
    settings: dict[str, Any]  # the recipe
    versions: dict[str, str]
    notes: list[str]
    faces: bool
    generated: bool  # the pictures are the demo's
    target: Classes
    sheet: bytes | None  # a PNG of test pictures, before and after
    pictures: Pictures
    explain: Explain | None = None


@dataclass(frozen=True, kw_only=True)
class Content(Scored):
    """On a model's own test split, with its training and the gate's decision."""

    dataset_version: str
    decision: Decision
    history: list[dict[str, float]]  # a row for each epoch, or for each strength that a fitted head tried
    plan_why: str
    seconds: float  # of training
    scenes: bool  # they were looked for
    previous: tuple[str, Scores] | None  # the version and scores of the model that was current
    folds: list[float]  # cross-validation accuracies
    refit: str | None  # the version of the refit model that carries this score


@dataclass(frozen=True, kw_only=True)
class OnNew(Scored):
    """On pictures from outside a model's dataset."""

    left_out: str  # what the model knew of them, in a sentence
    checked: bool  # copies, scenes and groups were all looked for


@dataclass(frozen=True)
class Figure:
    name: str
    value: str
    meaning: str


@dataclass(frozen=True)
class _Mistake:
    item: Item
    guess: str
    confidence: float
    marked: str | None  # the address of its picture, with the evidence for the guess
    similar: list[Item]


def installed_versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("picmill", "keras", "keras-hub", "tensorflow", "jax", "openvino", "pillow", "prefect"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def render_report(content: Content) -> str:
    own = {"audit": audit(content.items, content.scenes), "curves": plots.learning_curves(content.history)}
    return _render("report.html", content, inventory.SIDE_NAMES, own_split=True, **own)


def render_evaluation(content: OnNew) -> str:
    known = any(item.reason in (Reason.SEEN, Reason.RELATED) for item in content.items)
    return _render("evaluation.html", content, {"test": "scored"}, own_split=False, known=known)


def _render(template: str, content: Scored, side_names: dict[str, str], **own: object) -> str:
    items, scores = content.items, content.scores
    samples, clusters = inventory.samples(items, _SAMPLES), inventory.clusters(items)
    shown = [(copies[:_COPIES], len(copies), inventory.in_conflict(copies)) for copies in clusters[:_CLUSTERS]]
    mistakes = _mistakes(content.predictions, content.explain)
    pictured = chain(samples, *([each.item, *each.similar] for each in mistakes), *(copies for copies, _, _ in shown))
    kept = [item for item in items if item.kept]
    return render(
        template,
        script=None,
        content=content,
        scores=scores,
        figures=figures(content),
        kept=len(kept),
        sides=Counter(item.split for item in kept),
        side_names=side_names,
        drops=inventory.drops(items),
        classes=inventory.tally(kept, lambda item: item.label),
        years=inventory.tally(kept, lambda item: item.year) if any(item.year for item in kept) else [],
        sources=inventory.tally(kept, lambda item: item.origin),
        licences=Counter(item.licence or "not stated" for item in kept).most_common(),
        flags=Counter(flag for item in kept for flag in item.flags).most_common(),
        samples=samples,
        clusters=shown,
        cluster_count=len(clusters),
        conflict_count=sum(map(inventory.in_conflict, clusters)),
        fate=inventory.fate,
        calibration=plots.calibration(scores),
        confusion=plots.confusion(scores),
        most_confused=plots.MOST_CONFUSED,
        pairs=_confused_pairs(scores),
        mistakes=mistakes,
        sheet=content.sheet and data_address(content.sheet, "image/png"),
        settings=json.dumps(content.settings, indent=2, ensure_ascii=False, default=str),
        thumbnails=thumbnails(pictured, content.pictures, side=160),
        **own,
    )


def figures(content: Scored) -> list[Figure]:
    """The scores that stand beside the headline."""
    scores = content.scores
    tested = sum(entry.pictures > 0 for entry in scores.classes)
    shown = [
        Figure("Plain accuracy", percent(scores.accuracy), f"guessing gets {percent(scores.baseline)}")
        if scores.balanced
        else Figure("Balanced accuracy", percent(scores.balanced_accuracy), f"guessing gets {percent(1 / tested)}"),
        Figure("Macro F1", f"{scores.macro_f1:.3f}", "every class counts alike"),
    ]
    if scores.top_k:
        k = max(k for k in scores.top_k if k == 2 or 2 * k <= len(content.predictions.classes))
        guessing = sum(sorted(entry.pictures for entry in scores.classes)[-k:]) / scores.pictures
        shown.append(Figure(f"Top-{k} accuracy", percent(scores.top_k[k]), f"guessing gets {percent(guessing)}"))
    if scores.one_off is not None:
        shown.append(Figure("One-off accuracy", percent(scores.one_off), "right, or the next class"))
    shares = np.array([entry.pictures for entry in scores.classes if entry.pictures]) / scores.pictures
    shown += [
        Figure("Log loss", f"{scores.log_loss:.3f}", f"guessing gets {shares @ np.log(1 / shares):.3f}"),
        Figure("Calibration error", percent(scores.calibration_error), "confidence against accuracy"),
    ]
    for key, (name, meaning) in content.target.figures.items():
        if (value := getattr(scores, key)) is not None:
            shown.append(Figure(name, f"{value:.3g}", meaning))
    if isinstance(content, Content) and content.folds:
        each = ", ".join(map(percent, content.folds))
        shown.append(Figure(f"Mean of {len(content.folds)} folds", percent(statistics.fmean(content.folds)), each))
    return shown


def _mistakes(predictions: Predictions, explain: Explain | None) -> list[_Mistake]:
    """The most confident, one from each unit, so that one person cannot fill the sheet."""
    wrong = np.flatnonzero(~predictions.right)
    wrong = wrong[np.argsort(-predictions.confidence[wrong], kind="stable")]
    firsts = np.sort(np.unique(predictions.units[wrong], return_index=True)[1])
    found = []
    for row in wrong[firsts[:_MISTAKES]].tolist():
        marked, similar = explain(row) if explain else (None, [])
        guess, confidence = predictions.classes[predictions.guess[row]], predictions.confidence[row]
        address = jpeg_address(marked) if marked else None
        found.append(_Mistake(predictions.items[row], guess, confidence, address, similar))
    return found


def _confused_pairs(scores: Scores) -> list[tuple[str, str, int]]:
    counts = np.array(scores.confusion)
    np.fill_diagonal(counts, 0)
    pairs = sorted(zip(*np.nonzero(counts), strict=True), key=lambda pair: -counts[pair])[:_PAIRS]
    return [(scores.classes[true].name, scores.classes[guess].name, int(counts[true, guess])) for true, guess in pairs]
