"""Laying one picture over another, in arithmetic that every processor does alike."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from picmill.dataset.copies.align import area_ratio
from picmill.dataset.copies.keypoints import SPAN, reduced

MIN_PART = 0.12  # the smaller picture's share of the larger
STILL = np.zeros((2, 3))
_STEPS = 5
_MAX_NUDGE = 0.2


@dataclass(frozen=True)
class Overlay:
    """A nudge is an affine correction to `fit`, in shares of the frame from its centre, so it suits any size."""

    one: np.ndarray  # the picture that shows less
    other: np.ndarray
    fit: np.ndarray  # from the one's pixel centres to the other's

    def laid(self, nudge: np.ndarray = STILL) -> tuple[np.ndarray, np.ndarray]:
        """The other picture in the one's frame, and where it reaches."""
        height, width = self.one.shape
        across, down = (np.arange(width) / width - 0.5), (np.arange(height) / height - 0.5)[:, None]
        (xx, xy, x0), (yx, yy, y0) = nudge + np.array([[1, 0, 0.5], [0, 1, 0.5]])
        u, v = (xx * across + x0) * width, (yx * across + y0) * height
        du, dv = xy * down * width, yy * down * height
        # On a grid of sixteenths of a pixel, interpolation is exact.
        x, y = (
            np.rint(16 * (a * u + b * v + c) + 16 * (a * du + b * dv)).astype(np.float32) / 16 for a, b, c in self.fit
        )
        covered = (x > -1) & (x < self.other.shape[1]) & (y > -1) & (y < self.other.shape[0])
        return cv2.remap(self.other, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), covered

    def best_nudge(self) -> np.ndarray:
        """By Lucas and Kanade's method."""
        height, width = self.one.shape
        if min(height, width) < 8:
            return STILL
        across, down = np.arange(width) - width // 2, (np.arange(height) - height // 2)[:, None]
        shares = np.outer([1 / width, 1 / height], [width, height, 1])
        nudge, a = STILL, _relief(self.one)
        for _ in range(_STEPS):
            laid, covered = self.laid(nudge)
            b = _relief(laid)
            dy, dx = np.gradient(a + b) * covered
            terms = np.stack([dx * across, dx * down, dx, dy * across, dy * down, dy, a - b]).reshape(7, -1)
            sums = terms[:6] @ terms.T  # of halves of integers, so exact
            step = 2 * np.linalg.solve(sums[:, :6] + np.eye(6), sums[:, 6]).reshape(2, 3) * shares
            # Rounding hides LAPACK's last digits. What the two do not share shortens each step, hence the factor.
            nudge = np.clip(nudge + np.rint(1.5 * 4096 * step) / 4096, -_MAX_NUDGE, _MAX_NUDGE)
        return nudge


def _relief(image: np.ndarray) -> np.ndarray:
    """Detail at one strength everywhere, so that neither contrast nor a bold caption counts."""
    fine = cv2.GaussianBlur(image.astype(np.uint16) << 7, (7, 7), 1.0)
    detail = fine.astype(np.float64) - cv2.GaussianBlur(fine, (11, 11), 2.0)
    return np.rint(64 * detail / (cv2.blur(np.abs(detail).astype(np.uint16), (9, 9)) + 32.0))


def overlay(first: Image.Image, second: Image.Image, fit: np.ndarray, side: int) -> Overlay | None:
    """Two grey pictures at one sharpness, about `side` pixels across. None if one is only a scrap of the other."""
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
    scale = min(1.0, math.sqrt(ratio), side / math.sqrt(area))
    one, other = reduced(first, scale), reduced(second, min(1.0, scale / math.sqrt(ratio)))
    height, width = one.shape
    fit = fit * [first.width / width, first.height / height, 1]
    fit[:, 2] += (fit[:, 0] + fit[:, 1]) / 2
    fit *= [[other.shape[1] / second.width], [other.shape[0] / second.height]]
    fit[:, 2] -= 0.5
    return Overlay(one, other, fit)
