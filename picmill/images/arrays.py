"""Encoded pictures to the arrays that networks take."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from PIL import Image

from picmill.core.workers import on_threads

Reader = Callable[[bytes], np.ndarray]


def square(picture: bytes, size: int, channels: int = 3) -> np.ndarray:
    """The whole picture squeezed to uint8[size, size, channels]."""
    image: Image.Image = Image.open(io.BytesIO(picture))
    mode = "RGB" if channels == 3 else "L"
    if image.mode != mode:
        image = image.convert(mode)
    if image.size != (size, size):
        image = image.resize((size, size), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(size, size, channels)


def exact_square(picture: bytes, size: int) -> np.ndarray:
    """Like `square` in RGB, but unrounded: what an exported model computes when it resizes."""
    image = Image.open(io.BytesIO(picture))
    bands = (image if image.mode == "L" else image.convert("RGB")).split()
    resized = [np.asarray(band.convert("F").resize((size, size), Image.Resampling.BILINEAR)) for band in bands]
    return np.stack(resized * (3 // len(resized)), axis=-1)


def runs(count: int, length: int) -> list[range]:
    return [range(start, min(start + length, count)) for start in range(0, count, length)]


def stacked(pictures: Sequence[bytes], read: Reader, rows: Iterable[int]) -> np.ndarray:
    return np.stack([read(pictures[row]) for row in rows])


def batches(pictures: Sequence[bytes], read: Reader, length: int) -> Iterator[np.ndarray]:
    return on_threads(lambda rows: stacked(pictures, read, rows), runs(len(pictures), length))


def in_steady_batches(run: Callable[[np.ndarray], np.ndarray], arrays: Iterable[np.ndarray], length: int) -> np.ndarray:
    """Runs a network over batches, padding short ones to `length` so that it is compiled only once."""
    outputs = []
    for batch in arrays:
        padded = batch if len(batch) == length else np.resize(batch, (length, *batch.shape[1:]))
        outputs.append(np.asarray(run(padded), np.float32)[: len(batch)])
    return np.concatenate(outputs)
