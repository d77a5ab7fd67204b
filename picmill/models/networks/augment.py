"""Augmentation. NumPy draws the random numbers, so that a resumed run repeats them; the device moves the pixels."""

from typing import Any

import keras
import numpy as np
from keras import ops

from picmill.recipe.model import Augment

# A row of changes: an affine map (6), gain and offset (2), a box to erase (4), the weight of the blended picture (1).
CHANGES = 13


def draw_changes(settings: Augment, count: int, random: np.random.Generator) -> np.ndarray:
    """Coordinates run from -1 to 1. The map leads from a place in the new picture to a place in the old."""

    def within(limit: float) -> np.ndarray:
        return random.uniform(-limit, limit, count)

    def chosen(share: float) -> np.ndarray:
        return random.random(count) < share

    scale = 1 + within(settings.zoom)
    mirror = np.where(chosen(0.5 * settings.flip), -1, 1)
    turn = np.radians(within(settings.rotate))
    slant = turn + np.radians(within(settings.shear))
    box = random.uniform(0.15, 0.55, (2, count)) * chosen(settings.erase)
    columns = [
        *(scale * np.cos(turn) * mirror, -scale * np.sin(slant), within(2 * settings.shift)),
        *(scale * np.sin(turn) * mirror, scale * np.cos(slant), within(2 * settings.shift)),
        *(1 + within(settings.light), within(64 * settings.light)),
        *(within(1), within(1), *box),
        random.uniform(0, 0.5, count) * chosen(settings.mixup),
    ]
    return np.stack(columns, axis=1).astype(np.float32)


def blend_labels(labels: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Each picture is blended with the one before it in its batch."""
    return labels + changes[:, -1:] * (np.roll(labels, 1, axis=0) - labels)


class Augmented(keras.layers.Layer):
    """Applies rows of changes to uint8 pictures. Used in training only: no saved model holds it."""

    def __init__(self, settings: Augment) -> None:
        super().__init__(dtype="float32")
        self.settings = settings

    def compute_output_spec(self, pixels: Any, changes: Any) -> Any:
        return keras.KerasTensor(pixels.shape, "float32")

    def call(self, pixels: Any, changes: Any) -> Any:
        settings, size = self.settings, pixels.shape[1]
        change = [column[:, None, None] for column in ops.unstack(changes, CHANGES, axis=1)]
        places = ((np.arange(size) + 0.5) * 2 / size - 1).astype(np.float32)
        x, y = places[None, None, :], places[None, :, None]
        if settings.flip or settings.shift or settings.zoom or settings.rotate or settings.shear:
            pixels = _sample(
                pixels, change[0] * x + change[1] * y + change[2], change[3] * x + change[4] * y + change[5]
            )
        pixels = ops.cast(pixels, "float32")
        if settings.light:
            pixels = ops.clip((pixels - 128) * change[6][..., None] + 128 + change[7][..., None], 0, 255)
        if settings.erase:
            inside = ops.logical_and(ops.abs(change[8] - x) < change[10], ops.abs(change[9] - y) < change[11])
            pixels = ops.where(inside[..., None], 128.0, pixels)
        if settings.mixup:
            pixels += change[12][..., None] * (ops.roll(pixels, 1, axis=0) - pixels)
        return pixels


def _sample(pixels: Any, x: Any, y: Any) -> Any:
    """Bilinear sampling with the edge repeated. Keras' affine_transform does not compile with XLA on TensorFlow."""
    size, channels = pixels.shape[1], pixels.shape[3]
    x, y = (ops.clip((place + 1) * (size / 2) - 0.5, 0, size - 1.001) for place in (x, y))
    left, top = ops.floor(x), ops.floor(y)
    first = ops.arange(ops.shape(pixels)[0], dtype="int32")[:, None, None] * (size * size)
    corner = first + ops.cast(top * size + left, "int32")
    flat = ops.reshape(pixels, (-1, channels))
    a, b, c, d = (ops.cast(ops.take(flat, corner + step, axis=0), "float32") for step in (0, 1, size, size + 1))
    across, down = (x - left)[..., None], (y - top)[..., None]
    upper, lower = a + across * (b - a), c + across * (d - c)
    return upper + down * (lower - upper)
