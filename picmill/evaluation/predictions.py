"""A model's answers for a set of pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from picmill.core.item import Item


@dataclass(frozen=True)
class Predictions:
    """Classes are matched by name: an item's label may be missing from `classes`, and the reverse."""

    items: Sequence[Item]
    classes: list[str]
    probabilities: np.ndarray  # a row for each item, a column for each class
    unfamiliar: np.ndarray | None = None  # for each item; None if the model has no such test

    def __post_init__(self) -> None:
        if self.probabilities.shape != (len(self.items), len(self.classes)):
            raise ValueError(
                f"{self.probabilities.shape} probabilities for {len(self.items)} items and {len(self.classes)} classes"
            )

    @cached_property
    def names(self) -> list[str]:
        """The model's classes, then the labels that it does not know. `truth` and `guess` index this list."""
        return [*self.classes, *sorted({str(item.label) for item in self.items}.difference(self.classes))]

    @cached_property
    def truth(self) -> np.ndarray:
        index = {name: position for position, name in enumerate(self.names)}
        return np.array([index[str(item.label)] for item in self.items], dtype=np.intp)

    @cached_property
    def guess(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)

    @cached_property
    def confidence(self) -> np.ndarray:
        return self.probabilities.max(axis=1).astype(np.float64)

    @cached_property
    def right(self) -> np.ndarray:
        return self.guess == self.truth

    @cached_property
    def units(self) -> np.ndarray:
        return number_units(self.items)


def number_units(items: Sequence[Item]) -> np.ndarray:
    """A number for each item, shared within a unit. An item with no unit stands alone."""
    numbers: dict[str | int, int] = {}
    keys = (item.unit or position for position, item in enumerate(items))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)
