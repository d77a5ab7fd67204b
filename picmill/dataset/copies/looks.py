"""A picture's look: its colours, where they lie, and which way its edges run.

The sums are of integers and square roots are correctly rounded, so every processor gives the same bytes.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

_SIDE = 32
_BINS = (6, 9, 9)  # of brightness, and of the two axes of colour
_STEP = 16  # a value is shared between its two nearest bins in this many parts
_LAYOUT, _EDGES = 8 * 8 * 3, 4 * 4 * 8
_COLOURS = int(np.prod(_BINS))
_DIRECTIONS = np.array([(10, 0), (7, 7), (0, 10), (-7, 7), (-10, 0), (-7, -7), (0, -10), (7, -7)])

# The three parts have the squared lengths 1, 0.2 and 0.3, in UNITs. Colours outlast movement best.
UNIT = 255**2
_LENGTHS = (255, 114, 140)
LOOK = np.dtype([("colours", "u1", _COLOURS), ("form", "i1", _LAYOUT + _EDGES), ("drawing", "?")])

_GROUND_RANGE = 12  # levels within which a pixel counts as the ground
_MOST_SHADED = 0.03


def describe(images: Sequence[Image.Image]) -> np.ndarray:
    """A LOOK for each picture."""
    small = np.array([image.resize((_SIDE, _SIDE), Image.Resampling.BOX).convert("RGB") for image in images], np.int32)
    light = small @ np.array([77, 150, 29], np.int32) >> 8
    layout = small.reshape(-1, 8, 4, 8, 4, 3).sum(axis=(2, 4))
    layout = 64 * layout - layout.sum(axis=(1, 2), keepdims=True)
    looks = np.zeros(len(images), LOOK)
    looks["colours"] = np.rint(_LENGTHS[0] * np.sqrt(_histograms(small, light) / (_SIDE**2 * _STEP**3)))
    looks["form"] = np.hstack([_scaled(layout, _LENGTHS[1]), _scaled(_edges(light), _LENGTHS[2])])
    looks["drawing"] = [_is_drawing(np.asarray(image.convert("L"))) for image in images]
    return looks


def vectors(looks: np.ndarray) -> np.ndarray:
    """Their products and distances are below 2^24, so float32 holds them exactly."""
    return np.hstack([looks["colours"], looks["form"]], dtype=np.float32)


def distances(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Squared, in UNITs, row by row."""
    return np.square(vectors(these) - vectors(those)).sum(axis=1) / UNIT


def form_agreement(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """The correlation of layout and edges, row by row: what is left of likeness without the colours."""
    return (these["form"].astype(np.int32) * those["form"]).sum(axis=1) / (_LENGTHS[1] ** 2 + _LENGTHS[2] ** 2)


def _histograms(small: np.ndarray, light: np.ndarray) -> np.ndarray:
    # Most colours are near grey, so the bins are narrowest there.
    tints = [small[..., channel] - light for channel in (0, 2)]
    axes = [light / 255, *(0.5 + np.sign(tint) * np.sqrt(np.minimum(np.abs(tint), 160) / 640) for tint in tints)]
    shares = []
    for axis, bins in zip(axes, _BINS, strict=True):
        place = np.rint(axis.reshape(len(small), 1, -1) * (bins - 1) * _STEP).astype(np.float32)
        shares.append(np.maximum(0, _STEP - np.abs(place - _STEP * np.arange(bins, dtype=np.float32)[:, None])))
    two = (shares[0][:, :, None] * shares[1][:, None]).reshape(len(small), -1, _SIDE**2)
    return (two @ shares[2].transpose(0, 2, 1)).reshape(len(small), -1).astype(np.float64)


def _edges(light: np.ndarray) -> np.ndarray:
    padded = np.pad(light, ((0, 0), (1, 1), (1, 1)), "edge")
    across, down = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2], padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    along = np.array([across * int(x) + down * int(y) for x, y in _DIRECTIONS])
    votes = np.maximum(0, 10 * along - 7 * along.max(axis=0))
    cells = np.rint(np.sqrt(votes.reshape(8, -1, 4, 8, 4, 8).sum(axis=(3, 5)))).transpose(1, 0, 2, 3)
    return _EDGES * cells - cells.sum(axis=(1, 2, 3), keepdims=True)


def _scaled(values: np.ndarray, length: int) -> np.ndarray:
    rows = values.reshape(len(values), -1).astype(np.float64)
    return np.clip(np.rint(length * rows / np.sqrt(np.square(rows).sum(axis=1, keepdims=True) + 1)), -127, 127)


def _is_drawing(grey: np.ndarray) -> bool:
    """Whether it is strokes and flat fills on a plain ground, as forms, charts and handwriting are."""
    marked = (cv2.absdiff(grey, np.full_like(grey, np.median(grey[::3, ::3]))) > _GROUND_RANGE).view(np.uint8)
    if 2 * np.count_nonzero(marked) > marked.size:
        return False
    uneven = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 4
    return bool(np.count_nonzero(cv2.erode(marked, np.ones((7, 7), np.uint8))[uneven]) < _MOST_SHADED * grey.size)
