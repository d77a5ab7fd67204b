"""Encoded pictures to the arrays that networks take."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import psutil
from PIL import Image

from picmill.core.workers import on_threads
from picmill.images.opencv import cv2

_SHARE_OF_FREE_MEMORY = 0.25

Still = bytes | Image.Image  # a prepared picture, encoded or not
Picture = Still | np.ndarray  # or already as a network takes it
Reader = Callable[[Any], np.ndarray]


def opened(picture: Still) -> Image.Image:
    return Image.open(io.BytesIO(picture)) if isinstance(picture, bytes) else picture


def square(picture: Still, size: int, channels: int = 3) -> np.ndarray:
    """The whole picture squeezed to uint8[size, size, channels]."""
    image = opened(picture)
    mode = "RGB" if channels == 3 else "L"
    if image.mode != mode:
        image = image.convert(mode)
    if image.size != (size, size):
        image = image.resize((size, size), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(size, size, channels)


def exact_square(picture: Still, size: int) -> np.ndarray:
    """Like `square` in RGB, but unrounded: what an exported model computes when it resizes."""
    image = opened(picture)
    if image.size == (size, size):
        return square(image, size).astype(np.float32)
    bands = (image if image.mode in ("L", "RGB") else image.convert("RGB")).split()
    resized = [np.asarray(band.convert("F").resize((size, size), Image.Resampling.BILINEAR)) for band in bands]
    return cv2.merge(resized * (3 // len(resized)))  # several times as fast as NumPy


def unless_read(read: Reader, picture: Picture) -> np.ndarray:
    return picture if isinstance(picture, np.ndarray) else read(picture)


def runs(count: int, length: int) -> list[range]:
    return [range(start, min(start + length, count)) for start in range(0, count, length)]


class Pixels:
    """Batches of pictures, read on threads. With `keep`, each is read once, if all of them fit in memory."""

    def __init__(self, pictures: Sequence[Picture], read: Reader, keep: bool = False) -> None:
        self._pictures, self._read, self._kept = pictures, read, None
        first = read(pictures[0]) if len(pictures) > 1 else np.zeros(0)
        if keep and 0 < len(pictures) * first.nbytes <= _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available:
            self._kept = np.empty((len(pictures), *first.shape), first.dtype)
        self._decoded = np.zeros(len(pictures), bool)
        # Small pictures decode in less time than threads take to hand over the interpreter.
        self._threads = 1 if len(first) <= 64 else None

    def _take(self, rows: np.ndarray) -> np.ndarray:
        if self._kept is None:
            return np.stack([self._read(self._pictures[row]) for row in rows.tolist()])
        for row in rows[~self._decoded[rows]].tolist():
            self._kept[row], self._decoded[row] = self._read(self._pictures[row]), True
        return self._kept[rows]

    def batches(self, rows: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        return on_threads(self._take, rows, self._threads)

    def in_order(self, length: int) -> Iterator[np.ndarray]:
        return self.batches([np.array(run) for run in runs(len(self._pictures), length)])


def in_steady_batches(run: Callable[[np.ndarray], Any], arrays: Iterable[np.ndarray], length: int) -> list[np.ndarray]:
    """Each of a network's outputs over all the batches. Short ones are padded, so that it is compiled only once."""
    rows = []
    for batch in arrays:
        found = run(batch if len(batch) == length else np.resize(batch, (length, *batch.shape[1:])))
        rows.append([np.array(each[: len(batch)], np.float32) for each in (found if type(found) is list else [found])])
    return [np.concatenate(output) for output in zip(*rows, strict=True)]
