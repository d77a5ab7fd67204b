"""The head on a frozen backbone: ridge regression, then a small logistic layer that makes probabilities of its scores.

The ridge's strength and that layer are fitted on scores that each picture gets with its whole unit held out. So every
picture serves as validation data, which on small data is far steadier than a validation split alone.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from picmill.core.errors import RunError
from picmill.models.backbones.features import extractor, place_backbone
from picmill.models.card import FAMILIAR, HEAD, Card
from picmill.models.examples import Assignment, Trained, separable
from picmill.models.heads.familiar import Familiar, fit_familiar, some_of_each
from picmill.models.heads.ridge import Ridge
from picmill.models.plan import Plan
from picmill.targets import calibration

_STRENGTHS = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0, 2.0, 4.0, 10.0, 30.0)
# More held-out pictures than this would not change the choices.
_ENOUGH = 10_000
_FAMILIAR_PICTURES, _PROBES = 5_000, 16
# How firmly the logistic layer is held to the plain scores, divided by their temperature.
_RESTRAINT = 5.0


def fit_head(assignment: Assignment) -> Trained:
    plan, classes, train, val = assignment.plan, assignment.classes, assignment.train, assignment.val
    folder, chosen = assignment.folder, assignment.chosen
    parts = [part for part in (train, val) if len(part.labels)]
    found = [extractor(plan).embed(p.pictures, exact=False) if p.features is None else p.features for p in parts]
    started = time.monotonic()
    features = np.concatenate(found, dtype=np.float32)
    if not np.isfinite(features).all():
        raise RunError(f"{plan.network} gave features that are not numbers. Try PICMILL_BFLOAT16=0 or another network.")
    labels = np.concatenate([part.labels for part in parts])
    units = separable(np.concatenate([part.units for part in parts]), labels)
    ridge = Ridge(features, labels, len(classes))

    rows = _some_units(units, plan.seed)
    right = labels[rows]
    weights = calibration.balancing_weights(labels, len(classes))[rows] if plan.class_weights else np.ones(len(rows))
    strengths = [chosen["strength"]] if chosen else _STRENGTHS
    trials = ridge.held_out(rows, units[rows], strengths)
    history = []
    for strength, scores in zip(strengths, trials, strict=True):
        loss = calibration.log_loss(scores / calibration.temperature(scores, right, weights), right, weights)
        history.append(
            {"strength": strength, "val_loss": loss, "val_accuracy": float(np.mean(scores.argmax(1) == right))}
        )
    best = min(range(len(history)), key=lambda index: history[index]["val_loss"])
    history[best]["kept"] = 1.0
    strength, scores = strengths[best], trials[best]

    outputs = np.zeros((0, len(classes)))
    if len(val.labels):
        mine = rows < len(train.labels)
        mixing, bias = _logistic(scores[mine], right[mine], weights[mine])
        unseen = ridge.held_out(np.arange(len(train.labels), len(labels)), np.zeros(len(val.labels)), [strength])[0]
        outputs = calibration.softmax(unseen @ mixing + bias)
    mixing, bias = _logistic(scores, right, weights)
    np.savez(folder / HEAD, mean=ridge.mean, kernel=(ridge.kernel(strength) @ mixing).astype(np.float32), bias=bias)
    some = some_of_each(labels, _FAMILIAR_PICTURES)
    familiar = fit_familiar(features[some], labels[some], units[some])
    added = _added_by_precision(familiar, plan, train.pictures, features)
    replace(familiar, limit=familiar.limit + added).save(folder / FAMILIAR)
    Card(plan=plan, classes=classes, backbone=place_backbone(plan, folder)).write(folder)
    notes = ["The head was tuned by cross-validation, then fitted on the training and validation splits together."]
    return Trained(time.monotonic() - started, history, outputs, notes if len(val.labels) else [])


def _added_by_precision(familiar: Familiar, plan: Plan, pictures: Sequence[bytes], features: np.ndarray) -> float:
    """Answers come from exact features. Among forms, which hardly differ, that change alone would look unfamiliar."""
    if not len(pictures):
        return 0.0
    probes = slice(0, len(pictures), -(-len(pictures) // _PROBES))
    exact = extractor(plan).embed(pictures[probes], exact=True)
    return max(0.0, (familiar.distances(exact) - familiar.distances(features[probes])).max())


def _some_units(units: np.ndarray, seed: int) -> np.ndarray:
    """The rows of whole units, chosen at random until there are enough."""
    names, counts = np.unique(units, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(names))
    before = np.cumsum(counts[order]) - counts[order]
    return np.flatnonzero(np.isin(units, names[order[before < _ENOUGH]]))


def _logistic(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A matrix and a bias that turn scores into logits. They mend ridge's neglect of in-between classes."""
    classes = scores.shape[1]
    temperature = calibration.temperature(scores, labels, weights)
    plain = scores.astype(np.float64) / temperature
    inputs = np.hstack([plain, np.ones((len(labels), 1))])
    doubt = 1 / (len(labels) + 2)
    wanted = np.eye(classes)[labels] * (1 - doubt) + doubt / classes
    # With many classes there are more weights than the scores can settle.
    restraint = _RESTRAINT * max(1, classes / 4) ** 2

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = calibration.softmax(plain + inputs @ flat.reshape(-1, classes))
        value = -weights @ np.sum(wanted * np.log(probabilities + 1e-300), axis=1) + restraint * flat @ flat / 2
        return value, (inputs.T @ (weights[:, None] * (probabilities - wanted))).ravel() + restraint * flat

    found = minimize(loss, np.zeros((classes + 1) * classes), jac=True, method="L-BFGS-B", options={"maxiter": 60})
    change = found.x.reshape(-1, classes)
    return (np.eye(classes) + change[:-1]) / temperature, change[-1].astype(np.float32)
