"""The second test: do two pictures, laid over each other, show the same detail?"""

import math

import cv2
import numpy as np
from PIL import Image

from picmill.dataset.copies.align import area_ratio
from picmill.dataset.copies.keypoints import SPAN, reduced

ALIKE = 0.65  # the correlation at which a cell agrees
SPARSE_ALIKE = 0.9  # the same for a few strokes on a plain ground, which chance alone can make alike
SPARSE = 0.5  # the share of cells with detail below which a picture is sparse
MIN_AGREEING = 0.6  # of the cells with detail
MIN_EVIDENCE = 0.2  # agreeing cells, of all cells
MIN_OVERLAP = 0.5  # of the smaller picture
MIN_PART = 0.12  # the smaller picture's share of the larger
SUBJECT = 4  # a disagreeing block of this many cells a side is another subject, not a caption
_GRID = 12
_SIDE = 120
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
    overlay = _overlay(first, second, fit)
    if overlay is None:
        return False
    one, other, covered = overlay
    a, b = _detail(one), _detail(other)
    aa, bb, ab, cover = _cell_means(np.stack([a * a, b * b, a * b, covered]))
    inside = cover > 0.9
    weaker, stronger = np.minimum(aa, bb), np.maximum(aa, bb)
    alike = SPARSE_ALIKE if (stronger > _FLAT / 8).mean() < SPARSE else ALIKE
    agree = inside & (weaker > _FLAT / 8) & (ab > alike * np.sqrt(aa * bb))
    differ = inside & ~agree & (stronger > _FLAT)
    painted = differ & (100 * weaker < stronger)  # a band, a border or the corner of a turned picture
    return bool(
        cover.mean() >= MIN_OVERLAP
        and agree.mean() >= MIN_EVIDENCE
        and agree.sum() >= MIN_AGREEING * (agree.sum() + differ.sum() - painted.sum() / 2)
        and not _has_block(differ & (stronger > 3 * _FLAT))
    )


def _overlay(first: Image.Image, second: Image.Image, fit: np.ndarray) -> tuple[np.ndarray, ...] | None:
    """The picture that shows less, the other in its frame at the same sharpness, and where the other reaches."""
    units = [max(image.size) / SPAN for image in (first, second)]
    fit = fit * units[1] / [units[0], units[0], 1]
    ratio = area_ratio(fit)
    if first.width * first.height * ratio > second.width * second.height:
        (a, b, x), (c, d, y) = fit.tolist()
        fit = np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y]]) / (a * d - b * c)
        first, second, ratio = second, first, 1 / ratio
    area = first.width * first.height
    if area * ratio < MIN_PART * second.width * second.height:
        return None
    scale = min(1.0, math.sqrt(ratio), _SIDE / math.sqrt(area))
    one, other = reduced(first, scale), reduced(second, min(1.0, scale / math.sqrt(ratio)))
    height, width = one.shape
    # From the first's pixel centres to the second's.
    fit = fit * [first.width / width, first.height / height, 1]
    fit[:, 2] += (fit[:, 0] + fit[:, 1]) / 2
    fit *= [[other.shape[1] / second.width], [other.shape[0] / second.height]]
    fit[:, 2] -= 0.5
    # On a grid of sixteenths of a pixel, interpolation is exact on every processor.
    x, y = (
        np.rint(16 * (across * np.arange(width) + (down * np.arange(height) + start)[:, None])).astype(np.float32) / 16
        for across, down, start in fit
    )
    covered = (x > -1) & (x < other.shape[1]) & (y > -1) & (y < other.shape[0])
    return one, cv2.remap(other, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), covered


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
