"""Pictures whose label is probably wrong, and pictures unlike the rest, judged from stored features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from picmill.dataset.item import Item
from picmill.evaluation.predictions import number_units

_FOLDS = 10


@dataclass(frozen=True)
class Suspect:
    item: Item
    suggested: str  # the likeliest class other than its label
    score: float  # from 0 to 1; above a half, the suggested class is likelier than the label


def find_suspects(items: Sequence[Item], features: np.ndarray) -> list[Suspect]:
    names, labels = np.unique([str(item.label) for item in items], return_inverse=True)
    if len(names) < 2:
        return [Suspect(item, str(item.label), 0.0) for item in items]
    x = features - features.mean(axis=0)
    x /= np.linalg.norm(x, axis=1, keepdims=True) + 1e-9
    y = np.eye(len(names))[labels]
    folds, votes = number_units(items) % _FOLDS, np.zeros_like(y)
    for fold in np.unique(folds):
        rest = folds != fold
        votes[~rest] = x[~rest] @ np.linalg.solve(x[rest].T @ x[rest] + np.eye(x.shape[1]), x[rest].T @ y[rest])
    other = np.where(y > 0, -np.inf, votes)
    scores = np.clip((1 + other.max(axis=1) - (votes * y).sum(axis=1)) / 2, 0, 1)
    return [Suspect(items[i], str(names[other[i].argmax()]), float(scores[i])) for i in np.argsort(-scores)]


def off_topic(items: Sequence[Item], features: np.ndarray) -> list[Item]:
    x = features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-9)
    near = x @ x.mean(axis=0)
    return [items[i] for i in np.argsort(near) if near[i] < near.mean() - 3 * near.std()]
