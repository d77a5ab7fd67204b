"""Pictures whose label is probably wrong, and pictures unlike the rest, judged from stored features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from picmill.core.item import Item
from picmill.evaluation.predictions import number_units
from picmill.models.heads.ridge import Ridge

_RIDGE = 2.0  # the ranking hardly changes between 1 and 3

_NEIGHBOURHOOD = 0.05  # a share of the data, so that a handful of similar strays cannot vouch for each other
_DEVIATIONS = 3.0
_MAD_TO_DEVIATION = 1.4826
_FEWEST_PICTURES = 20  # with fewer, nothing is usual enough for a picture to be unusual
_FEWEST_IN_CLASS = 5
_MOST_REFERENCES = 2000
_BLOCK = 4096  # rows of a distance matrix held at once


@dataclass(frozen=True)
class Suspect:
    item: Item
    suggested: str  # the likeliest class other than its label
    score: float  # 0 to 1; above a half, the suggested class is likelier than the label


def find_suspects(items: Sequence[Item], features: np.ndarray) -> list[Suspect]:
    """All the items, most suspect first. With fewer than two classes, every score is 0."""
    names, labels = _number_labels(items)
    if len(names) < 2:
        return [Suspect(item, item.label or "", 0.0) for item in items]
    rows = np.arange(len(items))
    # A wrong label pulls a ridge only a little, and each unit is judged without itself.
    ridge = Ridge(features.astype(np.float32, copy=False), labels, len(names))
    votes = ridge.held_out(rows, number_units(items), [_RIDGE])[0] + ridge.prior
    own = votes[rows, labels]
    votes[rows, labels] = -np.inf
    rivals, margins = votes.argmax(axis=1), votes.max(axis=1) - own
    return [
        Suspect(items[row], str(names[rivals[row]]), float(1 + np.tanh(margins[row])) / 2)
        for row in np.argsort(-margins, kind="stable")
    ]


def off_topic(items: Sequence[Item], features: np.ndarray) -> list[Item]:
    """The items that lie unusually far both from their neighbours and from their class, farthest first."""
    if len(items) < _FEWEST_PICTURES:
        return []
    points = _unit_length(features)
    distances = _neighbour_distances(points)
    usual = np.median(distances)
    limit = usual + _DEVIATIONS * _MAD_TO_DEVIATION * np.median(np.abs(distances - usual))
    # A small class may be unlike all the others and still be on topic.
    distances = np.minimum(distances, _class_distances(points, _number_labels(items)[1]))
    return [items[row] for row in np.argsort(-distances, kind="stable") if distances[row] > limit]


def _number_labels(items: Sequence[Item]) -> tuple[np.ndarray, np.ndarray]:
    return np.unique([item.label or "" for item in items], return_inverse=True)


def _unit_length(features: np.ndarray) -> np.ndarray:
    points = features.astype(np.float32)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    return points


def _neighbour_distances(points: np.ndarray) -> np.ndarray:
    """The cosine distance from each point to the edge of its neighbourhood, in a fixed sample of the points."""
    references = points[np.random.default_rng(0).permutation(len(points))[:_MOST_REFERENCES]]
    rank = max(3, round(_NEIGHBOURHOOD * len(references)))
    blocks = (1 - points[start : start + _BLOCK] @ references.T for start in range(0, len(points), _BLOCK))
    return np.concatenate([np.partition(block, rank, axis=1)[:, rank].copy() for block in blocks])


def _class_distances(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The mean cosine distance from each point to the others of its class."""
    distances = np.full(len(points), np.inf)
    for label in np.flatnonzero(np.bincount(labels) >= _FEWEST_IN_CLASS):
        members = points[labels == label]
        distances[labels == label] = 1 - (members @ members.sum(axis=0) - 1) / (len(members) - 1)
    return distances
