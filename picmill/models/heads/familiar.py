"""Whether a picture is like those that a model learnt from, judged from its features.

The measure is the Mahalanobis distance from a picture's features, at unit length, to the nearest class's mean. The
spread around the means is kept as a few axes and one variance for the rest, so nothing of a single picture is stored.
"""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

TURNED_AWAY = 0.015  # of pictures like the training ones
_AXES = 32
_FOLDS = 3
_FEWEST_OF_A_CLASS = 20
_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True)
class Familiar:
    means: np.ndarray  # [classes, features]
    axes: np.ndarray  # [features, axes]
    variances: np.ndarray  # along each axis, and last in every other direction
    limit: float = np.inf

    def distances(self, features: np.ndarray) -> np.ndarray:
        points, (means, lengths) = self._whitened(_unit_length(features)), self._whitened_means
        return np.square(points).sum(axis=1) + (lengths - 2 * points @ means.T).min(axis=1)

    def _whitened(self, points: np.ndarray) -> np.ndarray:
        scales = self.variances**-0.5
        return points * scales[-1] + (points @ self.axes * (scales[:-1] - scales[-1])) @ self.axes.T

    @cached_property
    def _whitened_means(self) -> tuple[np.ndarray, np.ndarray]:
        means = self._whitened(self.means)
        return means, np.square(means).sum(axis=1)

    def limit_for(self, features: np.ndarray) -> float:
        """The limit that these held-out pictures ask for."""
        return _limit(self.distances(features))

    def save(self, file: Path) -> None:
        np.savez(file, **asdict(self))

    @classmethod
    def read(cls, file: Path) -> "Familiar":
        with np.load(file) as arrays:
            return cls(arrays["means"], arrays["axes"], arrays["variances"], float(arrays["limit"]))


def some_of_each(labels: np.ndarray, about: int) -> np.ndarray:
    """The rows of a sample with an equal share for each class, so that no rare class is left out."""
    order = np.random.default_rng(0).permutation(len(labels))
    classes = np.unique(labels)
    share = len(labels) if len(labels) <= about else max(_FEWEST_OF_A_CLASS, about // len(classes))
    return np.sort(np.concatenate([order[labels[order] == label][:share] for label in classes]))


def fit_familiar(features: np.ndarray, labels: np.ndarray, units: np.ndarray) -> Familiar:
    """The limit comes from the distances that each picture has from a fit without its unit."""
    points, folds = _unit_length(features), np.empty(len(labels), int)
    # Units take turns within each class, so that every fold leaves some of the class to fit.
    _, first, numbers = np.unique(units, return_index=True, return_inverse=True)
    folds[:] = np.argsort(np.argsort(labels[first], kind="stable"))[numbers] % _FOLDS
    held_out = [
        _fitted(points[folds != fold], labels[folds != fold]).distances(points[folds == fold])
        for fold in np.unique(folds)
        if (folds != fold).any()
    ]
    return replace(_fitted(points, labels), limit=_limit(np.concatenate(held_out)) if held_out else np.inf)


def _limit(distances: np.ndarray) -> float:
    """A new picture lies beyond the k-th farthest of n with a chance of k in n + 1."""
    farthest_first, beyond = np.sort(distances)[::-1], TURNED_AWAY * (len(distances) + 1)
    if beyond >= 1:
        return float(farthest_first[round(beyond) - 1])
    # Too few to show so small a share. The tail is drawn on, at the slope that it has from the middle.
    slope = (farthest_first[0] - np.median(distances)) / np.log(max(2.0, (len(distances) + 1) / 2))
    return float(farthest_first[0] - slope * np.log(beyond))


def _unit_length(features: np.ndarray) -> np.ndarray:
    points = features.astype(np.float64)  # pictures from a fixed camera differ only in the last digits
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)


def _fitted(points: np.ndarray, labels: np.ndarray) -> Familiar:
    classes, numbers = np.unique(labels, return_inverse=True)
    means = np.stack([points[numbers == number].mean(axis=0) for number in range(len(classes))])
    rows, width = points - means[numbers], points.shape[1]
    axes = np.random.default_rng(0).normal(size=(width, min(_AXES, len(rows) // 4, width // 2)))
    for _ in range(3):  # subspace iteration
        axes = np.linalg.qr(rows.T @ (rows @ axes))[0]
    along, turn = np.linalg.eigh((rows @ axes).T @ (rows @ axes))
    rest = max((np.square(rows).sum() - along.sum()) / len(rows) / (width - len(along)), _LEAST_VARIANCE)
    return Familiar(means, axes @ turn, np.append(np.maximum(along / len(rows), rest), rest))
