"""A scan or a photo of one character, made to look like MNIST's digits."""

import numpy as np
from PIL import Image, ImageFilter

from picmill.images.arrays import Still, opened

# MNIST's convention: the ink fits a box of 20 px in 28, and its centre of mass is in the middle.
_INK_SHARE = 20 / 28
_SCAN_SIDE = 256
# Strokes thinner than this share of the character's size are thickened, as they would fade when reduced.
_STROKE_SHARE = 0.11


def border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def normalised(picture: Still, size: int) -> np.ndarray:
    """One character, in either polarity and anywhere in the picture, as uint8[size, size, 1] in MNIST's form."""
    image = opened(picture).convert("L")  # a copy, since it is reduced in place
    if image.size == (size, size):
        pixels = np.asarray(image)
        for candidate in (pixels, ~pixels):
            if _is_normal(image if candidate is pixels else Image.fromarray(candidate), candidate):
                return candidate[..., None]
    image.thumbnail((2 * _SCAN_SIDE, 2 * _SCAN_SIDE))
    ink = _character(_ink(np.asarray(image, np.float32)))
    return _centred(ink, size)[..., None]


def _is_normal(image: Image.Image, pixels: np.ndarray) -> bool:
    box, size = image.getbbox(), len(pixels)
    if box is None or abs(max(box[2] - box[0], box[3] - box[1]) / size - _INK_SHARE) > 0.08 or pixels.max() < 200:
        return False
    return max(abs(place - size / 2) for place in _centre_of_mass(pixels)) <= 1


def _centre_of_mass(pixels: np.ndarray) -> tuple[float, float]:
    rows, columns = pixels.sum(axis=1), pixels.sum(axis=0)
    total = rows.sum()
    return float(rows @ np.arange(len(rows)) / total), float(columns @ np.arange(len(columns)) / total)


def _ink(grey: np.ndarray) -> np.ndarray:
    """How far each pixel is from the paper, from 0 to 1. The paper may be lit unevenly."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, length) for length in grey.shape), indexing="ij")
    terms = np.stack([np.ones_like(x), x, y, x * y, x * x, y * y], axis=-1)
    stride = max(1, min(grey.shape) // 48)
    some_terms, some = terms[::stride, ::stride].reshape(-1, 6), grey[::stride, ::stride].ravel()
    # The paper is a smooth surface through the pixels that are nearest to it, starting from the border's level.
    away = np.abs(some - np.median(border(grey)))
    for _ in range(4):
        paper = away <= max(2.0, 2.5 * np.quantile(away, 0.4))
        surface = np.linalg.lstsq(some_terms[paper], some[paper])[0]
        away = np.abs(some - some_terms @ surface)
    ink = grey - terms @ surface
    ink *= np.sign(np.sum(ink**3))
    if ink.max() < 8:
        return np.zeros_like(ink)
    full = np.quantile(ink[ink > ink.max() / 3], 0.7)
    return np.clip((ink / full - 0.15) / 0.85, 0, 1)


def _character(ink: np.ndarray) -> np.ndarray:
    """The ink cut to its box, less specks, with strokes about as thick as a training digit's."""
    from scipy import ndimage

    parts, count = ndimage.label(ink > 0.35, np.ones((3, 3)))
    if not count:
        return np.zeros((1, 1))
    areas = np.bincount(parts.ravel())
    areas[0] = 0
    solid = (areas >= areas.max() / 12)[parts]
    ink = ink * ndimage.binary_dilation(solid, np.ones((3, 3)))
    box = ndimage.find_objects((ink > 0.1).astype(np.int8))[0]
    ink, solid = ink[box], solid[box]
    outline = sum(np.count_nonzero(np.diff(np.pad(solid, 1), axis=axis)) for axis in (0, 1))
    stroke = 2.5 * solid.sum() / outline
    if (grow := round((_STROKE_SHARE * max(ink.shape) - stroke) / 2)) > 0:
        padded = Image.fromarray((np.pad(ink, grow) * 255).astype(np.uint8))
        ink = np.asarray(padded.filter(ImageFilter.MaxFilter(2 * grow + 1))) / 255
    return ink


def _centred(ink: np.ndarray, size: int) -> np.ndarray:
    canvas = Image.new("L", (size, size))
    scale = size * _INK_SHARE / max(ink.shape)
    height, width = (max(1, round(length * scale)) for length in ink.shape)
    small = Image.fromarray((ink * 255).astype(np.uint8)).resize((width, height), Image.Resampling.LANCZOS)
    if small.getbbox():
        y, x = _centre_of_mass(np.asarray(small))
        canvas.paste(small, (round(size / 2 - x), round(size / 2 - y)))
    return np.asarray(canvas)
