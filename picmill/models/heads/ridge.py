"""Ridge regression from features to classes, decomposed once so that any strength and any held-out set is cheap."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from picmill.images.arrays import runs

_CHUNK = 8192


class Ridge:
    def __init__(self, features: np.ndarray, labels: np.ndarray, classes: int) -> None:
        count, width = features.shape
        self._features, self._labels, self._classes = features, labels, classes
        chunks = [slice(run.start, run.stop) for run in runs(count, _CHUNK)]
        self.mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        variance = sum(np.square(features[rows] - self.mean).sum(axis=0) for rows in chunks) / count
        # Rows get a length of about 1. The floor keeps a feature that hardly varies from magnifying rounding errors.
        self._scale = 1 / np.sqrt((variance + 0.01 * np.median(variance) + 1e-4 * np.mean(variance) + 1e-8) * width)
        self.prior = np.bincount(labels, minlength=classes) / count

        if count < width:
            rows = self._standard(slice(None))
            values, vectors = scipy.linalg.eigh(rows @ rows.T, driver="evd", check_finite=False)
            real = values > 1e-4
            values, self._axes = values[real], rows.T @ (vectors[:, real] / np.sqrt(values[real]))
        else:
            covariance = sum(rows.T @ rows for rows in map(self._standard, chunks))
            values, self._axes = scipy.linalg.eigh(covariance, driver="evd", check_finite=False)
        self._values = np.maximum(values, 0)
        self._moments = self._axes.T @ sum(self._standard(rows).T @ self._wanted(rows) for rows in chunks)

    def _standard(self, rows: slice | np.ndarray) -> np.ndarray:
        return (self._features[rows] - self.mean) * self._scale

    def _wanted(self, rows: slice | np.ndarray) -> np.ndarray:
        return (np.equal.outer(self._labels[rows], np.arange(self._classes)) - self.prior).astype(np.float32)

    def kernel(self, strength: float) -> np.ndarray:
        """Scores are `(features - mean) @ kernel`."""
        return self._scale[:, None] * (self._axes @ (self._moments / (self._values + strength)[:, None]))

    def held_out(self, rows: np.ndarray, groups: np.ndarray, strengths: Sequence[float]) -> list[np.ndarray]:
        """For each strength, the scores that `rows` would get from a fit without the rows of their group."""
        wanted, projected = self._wanted(rows), self._standard(rows) @ self._axes
        order = np.argsort(groups, kind="stable")
        several = [part for part in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(part) > 1]
        intercept = np.full((len(rows), 1), len(self._labels) ** -0.5, np.float32)
        scores = []
        for strength in strengths:
            root = (1 / np.sqrt(self._values + strength)).astype(np.float32)
            # The hat matrix is `half @ half.T`. Leaving rows out divides their residuals by 1 less their block of it.
            half = np.hstack([projected * root, intercept])
            residuals = wanted - half[:, :-1] @ (self._moments * root[:, None])
            errors = residuals / np.maximum(1 - np.einsum("ij,ij->i", half, half), 1e-6)[:, None]
            for part in several:
                errors[part] = _without(half[part].astype(np.float64), residuals[part])
            scores.append(wanted - errors)
        return scores


def _without(half: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Solves `(I - half @ half.T) x = residuals`, in whichever of its two forms is smaller."""
    count, width = half.shape
    if count <= width:
        return np.linalg.solve(np.eye(count) - half @ half.T, residuals)
    return residuals + half @ np.linalg.solve(np.eye(width) - half.T @ half, half.T @ residuals)
