"""Scores to probabilities that mean what they say."""

import numpy as np

_TEMPERATURES = np.geomspace(1 / 64, 64, 85)


def softmax(scores: np.ndarray) -> np.ndarray:
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)


def log_loss(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> float:
    right = softmax(scores)[np.arange(len(labels)), labels]
    return float(-np.average(np.log(np.maximum(right, 1e-30)), weights=weights))


def temperature(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The divisor of held-out scores that fits their labels best.

    As in Platt's scaling, the labels are softened by what so few of them can show. Otherwise ten right answers out of
    ten would make the model certain of everything.
    """
    if not len(labels):
        return 1.0
    centred = scores - scores.max(axis=1, keepdims=True)
    doubt = 1 / (len(labels) + 2)
    wanted = (1 - doubt) * centred[np.arange(len(labels)), labels] + doubt * centred.mean(axis=1)

    def loss(index: int) -> float:
        divisor = float(_TEMPERATURES[index])
        return float(np.average(np.log(np.exp(centred / divisor).sum(axis=1)) - wanted / divisor, weights=weights))

    low, high = 0, len(_TEMPERATURES) - 1
    while low < high:  # The loss has one minimum.
        middle = (low + high) // 2
        low, high = (low, middle) if loss(middle) <= loss(middle + 1) else (middle + 1, high)
    return float(_TEMPERATURES[low])


def balancing_weights(labels: np.ndarray, classes: int) -> np.ndarray:
    """A weight for each picture that gives each class the same total, with a mean of 1."""
    counts = np.bincount(labels, minlength=classes)
    return (len(labels) / np.count_nonzero(counts) / counts[labels]).astype(np.float32)
