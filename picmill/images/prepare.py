"""From a file's bytes to the picture that models see, in building and in predicting alike."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import simplejpeg
from PIL import Image

from picmill.core.hashing import sha256
from picmill.core.reasons import Reason
from picmill.images import jpeg
from picmill.images.arrays import Still
from picmill.images.budget import OverShare, reserved
from picmill.images.decode import Original
from picmill.images.quality import judge
from picmill.recipe.pictures import Faces, Pictures

VERSION = 2

JPEG_QUALITY = 92
LONGEST = 8  # a strip is reduced until its long side is at most this many times the stored size
_LOSSLESS_SIDE = 96  # JPEG's blocks would show in so small a picture
_STORING_BYTES = 16  # for each stored pixel, while it is judged, hashed and encoded
_RAW_PIXELS = 64 * 64  # compressing fewer costs more time than the space is worth


T = TypeVar("T")
Box = list[int] | None


@dataclass(frozen=True)
class Seen:
    picture: Still
    face: Box


@dataclass(frozen=True)
class Prepared:
    data: bytes  # JPEG, PNG or PGM: upright, RGB or L, with no metadata
    width: int  # of the upright original
    height: int
    side: int  # the short side of `data`
    grey: bool
    face: list[int] | None  # [x, y, w, h] as detected, in the upright original
    pixels: str  # equal for pictures with the same pixels
    quality: float  # of two copies, the one to keep has more
    flags: list[str]
    unfit: Reason | None


def coarseness(quality: float) -> float:
    """The original's mean JPEG quantisation step, which is 0 for other formats, from a picture's `quality`."""
    return round(1 / (quality % 1) - 2, 1)


class Preparer:
    """Safe to share between threads."""

    def __init__(self, pictures: Pictures, faces: Faces | None, detector: bytes | None = None) -> None:
        """`detector` holds the face detector's weights, which are otherwise downloaded."""
        self._pictures = pictures
        self._cropper = None
        if faces:
            from picmill.images.faces import Cropper

            self._cropper = Cropper(faces, detector)

    def prepare(self, data: bytes | Image.Image, share: float = math.inf) -> list[Prepared]:
        """One picture, or with `keep: all` one for each face, the largest first. Raises Unusable.

        Raises OverShare, before decoding, for a whole picture that needs more than `share` bytes.
        """
        return self._each(Original(data), self._finish, share)

    def seen(self, data: bytes | Image.Image) -> list[Seen]:
        """The same pictures for a model to answer at once, without the work that only a store needs."""
        return self._each(Original(data), _seen, math.inf)

    def _each(self, original: Original, finish: Callable[[Original, np.ndarray, Box], T], share: float) -> list[T]:
        if self._cropper:
            return [finish(original, np.asarray(crop), face) for face, crop in self._cropper.crop(original)]
        width, height = original.size
        size = self._pictures.size
        scale = min(1.0, size / min(width, height), LONGEST * size / max(width, height))
        stored = (max(1, round(width * scale)), max(1, round(height * scale)))
        need = original.memory(scale) + _STORING_BYTES * stored[0] * stored[1]
        if need > share:
            raise OverShare
        with reserved(need):
            return [finish(original, original.reduced(stored), None)]

    def _finish(self, original: Original, decoded: np.ndarray, face: Box) -> Prepared:
        pixels, size = _grey_if_colourless(decoded), decoded.shape[1::-1]
        lossless = _is_kept_exactly(original, decoded, face)
        blank, flags = judge(pixels)
        if face is None and size == original.size and original.is_plain_jpeg and pixels is decoded:
            data = jpeg.without_metadata(original.data)
        else:
            data = _lossless(pixels) if lossless else _lossy(pixels)
        width, height = original.size
        area = face[2] * face[3] if face else width * height
        return Prepared(
            data=data,
            width=width,
            height=height,
            side=min(size),
            grey=pixels.ndim == 2,
            face=face,
            pixels=sha256(f"{pixels.shape}".encode() + pixels.tobytes() if lossless else data)[:32],
            quality=area + 1 / (2 + original.coarseness),
            flags=flags,
            unfit=Reason.TOO_SMALL if min(width, height) < self._pictures.min_size else Reason.BLANK if blank else None,
        )


def _is_kept_exactly(original: Original, pixels: np.ndarray, face: Box) -> bool:
    return (face is None and pixels.shape[1::-1] == original.size) or min(pixels.shape[:2]) <= _LOSSLESS_SIDE


def _seen(original: Original, decoded: np.ndarray, face: Box) -> Seen:
    pixels = _grey_if_colourless(decoded)
    return Seen(Image.fromarray(pixels) if _is_kept_exactly(original, pixels, face) else _lossy(pixels), face)


def _grey_if_colourless(pixels: np.ndarray) -> np.ndarray:
    # A few pixels settle it for nearly every colour picture.
    if pixels.ndim == 2 or any((part[..., 1:] != part[..., :1]).any() for part in (pixels[8::32, 8::32], pixels)):
        return pixels
    return np.ascontiguousarray(pixels[..., 0])


def _lossy(pixels: np.ndarray) -> bytes:
    """Pillow's encoder would hold up every other thread."""
    if pixels.ndim == 2:
        return simplejpeg.encode_jpeg(pixels[..., None], JPEG_QUALITY, "GRAY", "Gray", fastdct=False)
    return simplejpeg.encode_jpeg(pixels, JPEG_QUALITY, "RGB", "420", fastdct=False)


def _lossless(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    if pixels.ndim == 2 and pixels.size <= _RAW_PIXELS:
        Image.fromarray(pixels).save(file, "PPM")
    else:
        Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()
