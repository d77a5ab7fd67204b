"""What can be said of one picture by itself: blank, dark or blurred."""

import numpy as np
from PIL import Image

BLANK_RANGE = 8  # levels between a channel's extremes; compression noise stays below this
DARK_LEVEL = 48
DARK_SHARE = 0.98
BLURRED_RATIO = 0.3
_LINES = 48  # rows and columns that are sampled
_BLUR_SIDE = 64  # a smaller picture has too few pixels to tell


def judge(image: Image.Image) -> tuple[bool, list[str]]:
    """Whether the picture is blank, and the doubts about it."""
    grey = np.asarray(image.convert("L"))
    if int(grey.max()) - int(grey.min()) <= BLANK_RANGE and _flat(image):
        return True, []
    rows = grey[:: max(1, image.height // _LINES)]
    flags = []
    if min(image.size) >= _BLUR_SIDE and _blurred(rows) and _blurred(grey.T[:: max(1, image.width // _LINES)]):
        flags.append("blurred")
    # Thin bright strokes on black, as in MNIST, are not underexposure.
    if np.count_nonzero(rows < DARK_LEVEL) > DARK_SHARE * rows.size and grey.max() < 200:
        flags.append("dark")
    return False, flags


def _flat(image: Image.Image) -> bool:
    """Colours of one brightness can still draw something."""
    return bool(np.ptp(np.asarray(image), axis=(0, 1)).max() <= 2 * BLANK_RANGE)


def _blurred(lines: np.ndarray) -> bool:
    """A sharp edge rises as much in one pixel as in four; a blurred one only a quarter as much."""
    values = lines.astype(np.int16)
    near, far = (int(np.abs(values[:, step:] - values[:, :-step]).max(axis=1).sum()) for step in (1, 4))
    return near < BLURRED_RATIO * far
