"""What goes into training, and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from picmill.models.plan import Plan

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
class Assignment:
    plan: Plan
    classes: list[str]
    train: Examples
    val: Examples
    folder: Path
    """Where the model is written."""
    work: Path
    """Where a network keeps its logs and its checkpoint. It resumes from one that it finds there."""
    checkpointed: Callable[[], None] = lambda: None
    """Called after each epoch."""
    references: np.ndarray | None = None
    """For a target that has them."""
    chosen: dict[str, float] = field(default_factory=dict)
    """The kept row of an earlier training, whose choices are then repeated."""


@dataclass(frozen=True)
class Trained:
    seconds: float
    history: History
    """A row for each epoch, or for each strength of regularisation that a head was tried with."""
    val_outputs: np.ndarray
    """Probabilities for the validation pictures, from a model that had not seen them."""
    notes: list[str]


def separable(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Breaks up a unit that is all there is of a class: holding it out would teach that the class never occurs."""
    pairs = np.unique(np.stack([labels, units]), axis=1)
    alone = np.bincount(pairs[0])[labels] == 1
    return np.where(alone, units.max() + 1 + np.arange(len(units)), units)
