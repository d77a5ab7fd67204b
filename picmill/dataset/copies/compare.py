"""The second test: do two pictures, laid over each other, show the same detail?"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from picmill.dataset.copies.overlay import STILL, Overlay, overlay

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
RETAKE_ALIKE = 0.925  # saved alike, copies are closer than this, and two frames of a film seldom are


class Gap(NamedTuple):
    """The levels by which small patches of two pictures differ, at the size of the smaller."""

    mean: float
    largest: int


def gap(first: Image.Image, second: Image.Image) -> Gap:
    size = min(first.width, second.width), min(first.height, second.height)
    one, other = (cv2.blur(np.asarray(each.resize(size, Image.Resampling.BICUBIC)), (4, 4)) for each in (first, second))
    difference = cv2.absdiff(one, other)
    return Gap(sum(cv2.sumElems(difference)) / difference.size, int(difference.max()))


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
    one = _Look(fine)
    if one.is_sparse():
        return one.agrees(SPARSE_ALIKE)
    if one.agrees(FINE_ALIKE):
        return True
    # Blobs place a smooth or framed picture only roughly. Its pixels do better.
    coarse = overlay(first, second, fit, COARSE_SIDE) or fine
    nudge = coarse.best_nudge()
    return _Look(coarse).agrees(COARSE_ALIKE, nudge) or one.agrees(FINE_ALIKE, nudge)


def closeness(first: Image.Image, second: Image.Image, fit: np.ndarray) -> float:
    """The correlation of two grey pictures' detail in the median cell, where `fit` lays one over the other."""
    fine = overlay(first, second, fit, FINE_SIDE)
    return _Look(fine).closeness(STILL) if fine else 0.0


def same_moment(first: Image.Image, second: Image.Image, fit: np.ndarray) -> bool:
    """For retakes that have the same detail."""
    fine = overlay(first, second, fit, FINE_SIDE)
    assert fine is not None
    one = _Look(fine)
    return one.closeness(STILL) > RETAKE_ALIKE or one.closeness(fine.best_nudge()) > RETAKE_ALIKE


class _Look:
    """An overlay, judged cell by cell."""

    def __init__(self, laid: Overlay) -> None:
        self._overlay = laid
        self._detail = _detail(laid.one)
        self._strength = _cell_means(self._detail * self._detail)

    def is_sparse(self) -> bool:
        """Whether it is a few strokes on a plain ground, which chance alone can make much alike."""
        return bool((self._strength > _FLAT / 8).mean() < SPARSE)

    def _products(self, nudge: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """By cell: the strength of the one's detail and of the other's, their product, and the share covered."""
        other, covered = self._overlay.laid(nudge)
        a, b = self._detail, _detail(other)
        return self._strength, _cell_means(b * b), _cell_means(a * b), _cell_means(covered)

    def closeness(self, nudge: np.ndarray) -> float:
        aa, bb, ab, cover = self._products(nudge)
        cells = (cover > 0.9) & (np.minimum(aa, bb) > _FLAT / 8)
        return float(np.median(ab[cells] / np.sqrt(aa * bb)[cells])) if cells.any() else 0.0

    def agrees(self, alike: float, nudge: np.ndarray = STILL) -> bool:
        aa, bb, ab, cover = self._products(nudge)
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
    return (fine.view(np.int16) - cv2.GaussianBlur(fine, (7, 7), 1.1).view(np.int16)) / 128


def _cell_means(values: np.ndarray) -> np.ndarray:
    """The values are multiples of a power of two, so their sums are exact in any order."""
    (down, heights), (across, widths) = map(_cells, values.shape)
    return down @ values @ across.T / (heights[:, None] * widths)


@lru_cache(maxsize=512)
def _cells(length: int) -> tuple[np.ndarray, np.ndarray]:
    """A row of ones and zeros for each cell along a side, and the cells' lengths."""
    count = max(1, min(_GRID, length // 5))
    lengths = np.diff(np.arange(count + 1) * length // count)
    return np.repeat(np.eye(count), lengths, axis=1), lengths


def _has_block(cells: np.ndarray) -> bool:
    counts = cv2.boxFilter(cells.astype(np.uint8), -1, (SUBJECT,) * 2, normalize=False, borderType=cv2.BORDER_CONSTANT)
    return bool(counts.max() >= SUBJECT * SUBJECT - 2)
