"""The second test: do two pictures, laid over each other, show the same detail?"""

import cv2
import numpy as np
from PIL import Image

from picmill.dataset.copies.overlay import overlay

# A look's side in pixels, and the correlation at which a cell agrees. The coarse look forgives heavy compression,
# but lookalikes resemble each other more at its size, so it asks for more.
FINE_SIDE, FINE_ALIKE = 120, 0.65
COARSE_SIDE, COARSE_ALIKE = 64, 0.85
SPARSE_ALIKE = 0.94
SPARSE = 0.5  # the share of cells with detail below which a picture is sparse
MIN_AGREEING = 0.6  # of the cells with detail
MIN_EVIDENCE = 0.2  # agreeing cells, of all cells
MIN_OVERLAP = 0.5  # of the smaller picture
SUBJECT = 4  # a disagreeing block of this many cells a side is another subject, not a caption
_GRID = 12
_FLAT = 0.3  # the variance of detail below which a cell shows only compression noise
_PLAIN_SIDE = 64


def same_frame(first: Image.Image, second: Image.Image) -> bool:
    """For pictures too small or plain to align: one is the other but for size and compression, colours included."""
    size = min(first.size, second.size)
    if abs(first.width * second.height - second.width * first.height) > max(*first.size, *second.size):
        return False
    width, height = (min(side, _PLAIN_SIDE) for side in size)
    mode = max(first.mode, second.mode)
    one, other = (
        cv2.blur(np.asarray(image.convert(mode).resize((width, height), Image.Resampling.BILINEAR)), (2, 2))
        for image in (first, second)
    )
    pixels = one.reshape(width * height, -1)
    contrast = int((pixels.max(axis=0) - pixels.min(axis=0)).max())
    difference = cv2.absdiff(one, other)
    return bool(12 * int(difference.max()) <= contrast and 40 * int(difference.sum()) <= contrast * difference.size)


def same_detail(first: Image.Image, second: Image.Image, fit: np.ndarray) -> bool:
    """Whether two grey pictures agree nearly everywhere that `fit` lays one over the other."""
    fine = overlay(first, second, fit, FINE_SIDE)
    if fine is None:
        return False
    if _sparse(fine.one):
        return _agree(SPARSE_ALIKE, *fine.laid())
    if _agree(FINE_ALIKE, *fine.laid()):
        return True
    # Blobs place a smooth or framed picture only roughly. Its pixels do better.
    coarse = overlay(first, second, fit, COARSE_SIDE) or fine
    nudge = coarse.best_nudge()
    return _agree(COARSE_ALIKE, *coarse.laid(nudge)) or _agree(FINE_ALIKE, *fine.laid(nudge))


def _sparse(image: np.ndarray) -> bool:
    """Whether it is a few strokes on a plain ground, which chance alone can make much alike."""
    return bool((_cell_means(_detail(image)[None] ** 2) > _FLAT / 8).mean() < SPARSE)


def _agree(alike: float, one: np.ndarray, other: np.ndarray, covered: np.ndarray) -> bool:
    a, b = _detail(one), _detail(other)
    aa, bb, ab, cover = _cell_means(np.stack([a * a, b * b, a * b, covered]))
    inside = cover > 0.9
    weaker, stronger = np.minimum(aa, bb), np.maximum(aa, bb)
    agree = inside & (weaker > _FLAT / 8) & (ab > alike * np.sqrt(aa * bb))
    differ = inside & ~agree & (stronger > _FLAT)
    painted = differ & (100 * weaker < stronger)  # a band, a border or the corner of a turned picture
    return bool(
        cover.mean() >= MIN_OVERLAP
        and agree.mean() >= MIN_EVIDENCE
        and agree.sum() >= MIN_AGREEING * (agree.sum() + differ.sum() - painted.sum() / 2)
        and not _has_block(differ & (stronger > 3 * _FLAT))
    )


def _detail(image: np.ndarray) -> np.ndarray:
    """What is left without shading and noise. Lookalikes share their shading; only copies share this."""
    fine = cv2.GaussianBlur(image.astype(np.uint16) << 7, (5, 5), 0.7)
    return (fine.astype(np.float64) - cv2.GaussianBlur(fine, (7, 7), 1.1)) / 128


def _cell_means(layers: np.ndarray) -> np.ndarray:
    for axis in (2, 1):
        length = layers.shape[axis]
        count = max(1, min(_GRID, length // 5))
        edges = np.arange(count + 1) * length // count
        layers = np.add.reduceat(layers, edges[:-1], axis) / np.diff(edges).reshape(-1, *[1] * (2 - axis))
    return layers


def _has_block(cells: np.ndarray) -> bool:
    counts = cv2.boxFilter(cells.astype(np.uint8), -1, (SUBJECT,) * 2, normalize=False, borderType=cv2.BORDER_CONSTANT)
    return bool(counts.max() >= SUBJECT * SUBJECT - 2)
