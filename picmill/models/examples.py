"""What goes into training, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

History = list[dict[str, float]]


@dataclass(frozen=True)
class Examples:
    pictures: Sequence[bytes]
    """Encoded. May be read lazily, from several threads."""
    labels: np.ndarray
    units: np.ndarray
    """One person's pictures, and all their copies, share a number."""
    features: np.ndarray | None = None


@dataclass(frozen=True)
class Trained:
    seconds: float
    history: History
    """A row for each epoch, or for each strength of regularisation that a head was tried with."""
    val_outputs: np.ndarray
    """Probabilities for the validation pictures, from a model that had not seen them."""
    notes: list[str]
