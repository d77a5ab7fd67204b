"""What can be said of one picture by itself: blank, dark or blurred."""

import numpy as np

from picmill.images.decode import as_grey
from picmill.images.opencv import cv2

BLANK_RANGE = 8  # levels between a channel's extremes; compression noise stays below this
DARK_LEVEL = 48
DARK_SHARE = 0.98
BLURRED_RATIO = 0.3
_LINES = 48  # rows and columns that are sampled
_BLUR_SIDE = 64  # a smaller picture has too few pixels to tell


def judge(pixels: np.ndarray) -> tuple[bool, list[str]]:
    """Whether the picture is blank, and the doubts about it."""
    grey = as_grey(pixels)
    height, width = grey.shape
    darkest, brightest, _, _ = cv2.minMaxLoc(grey)
    if brightest - darkest <= BLANK_RANGE and _flat(pixels):
        return True, []
    rows = grey[:: max(1, height // _LINES)]
    flags = []
    if min(height, width) >= _BLUR_SIDE and _blurred(rows) and _blurred(grey.T[:: max(1, width // _LINES)]):
        flags.append("blurred")
    # Thin bright strokes on black, as in MNIST, are not underexposure.
    if np.count_nonzero(rows < DARK_LEVEL) > DARK_SHARE * rows.size and brightest < 200:
        flags.append("dark")
    return False, flags


def _flat(pixels: np.ndarray) -> bool:
    """Colours of one brightness can still draw something."""
    return bool(np.ptp(pixels, axis=(0, 1)).max() <= 2 * BLANK_RANGE)


def _blurred(lines: np.ndarray) -> bool:
    """A sharp edge rises as much in one pixel as in four; a blurred one only a quarter as much."""
    values = np.ascontiguousarray(lines)
    near, far = (int(cv2.absdiff(values[:, step:], values[:, :-step]).max(axis=1).sum()) for step in (1, 4))
    return near < BLURRED_RATIO * far
