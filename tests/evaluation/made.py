"""Items and predictions with known properties."""

import numpy as np

from picmill.core.item import Item
from picmill.evaluation.predictions import Predictions


def item(name, label="a", split="test", **fields):
    return Item(**{"id": name, "picture": name, "unit": name, "side": split} | fields, label=label, split=split)


def answering(labels, guesses, units=None, classes=None):
    """Predictions that give each guess 90%."""
    classes = classes or sorted({*labels, *guesses})
    units = range(len(labels)) if units is None else units
    items = [item(f"p{n}", label, unit=f"u{unit}") for n, (label, unit) in enumerate(zip(labels, units, strict=True))]
    probabilities = np.full((len(items), len(classes)), 0.1 / max(len(classes) - 1, 1))
    probabilities[np.arange(len(items)), [classes.index(guess) for guess in guesses]] = 0.9
    return Predictions(items, classes, probabilities)
