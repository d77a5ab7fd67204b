"""Finding the faces in a picture, choosing among them and cutting them out."""

import math
import threading
from collections.abc import Callable
from functools import partial

from PIL import Image

from picmill.core.reasons import Reason, Unusable
from picmill.images.budget import reserved
from picmill.images.colours import NEUTRAL
from picmill.images.decode import Original
from picmill.images.detectors import Face, Haar, YuNet, yunet_model
from picmill.recipe.pictures import Faces

MAX_FACES = 256  # crops from one picture
_SQUARE_BYTES = 16  # for each pixel of a crop before it is reduced: 4, with room to turn it, twice over


class Cropper:
    """Safe to share between threads: each gets a detector of its own."""

    def __init__(self, settings: Faces, weights: bytes | None = None) -> None:
        self._settings = settings
        self._new_detector: Callable[[], Haar | YuNet]
        if settings.detector == "yunet":
            self._new_detector = partial(YuNet, settings, weights or yunet_model())
            # YuNet sees faces of about 10 to 300 px: a close-up needs a smaller copy, a distant figure a larger one.
            self._searches = [settings.search_size, settings.search_size // 3, settings.search_size * 2]
        else:
            self._new_detector = partial(Haar, settings)
            self._searches = [settings.search_size, settings.search_size * 2]
        self._local = threading.local()
        self._local.detector = self._new_detector()

    def crop(self, original: Original) -> list[tuple[list[int], Image.Image]]:
        """The box and the crop of each face to keep, the largest first. Raises Unusable."""
        settings = self._settings
        found = self._find(original)
        faces = [face for face in found if max(face.width, face.height) >= settings.min_size]
        if not found:
            raise Unusable(Reason.NO_FACE)
        if not faces:
            raise Unusable(Reason.TOO_SMALL, f"no face of {settings.min_size} px or more")
        if settings.keep == "one" and len(faces) > 1:
            raise Unusable(Reason.MANY_FACES, f"{len(faces)} faces")
        faces.sort(key=lambda face: (-face.width * face.height, face.x, face.y))
        kept = faces[: MAX_FACES if settings.keep == "all" else 1]
        sides = [_side(face, settings) for face in kept]
        scale = min(1.0, settings.size / min(sides))
        widest = max(sides) * (min(1.0, max(2 * scale, 1 / 8)) if original.is_jpeg else 1)
        with reserved(original.memory(scale) + round(_SQUARE_BYTES * widest**2)):
            return self._crops(original, kept, scale)

    def _crops(self, original: Original, faces: list[Face], least: float) -> list[tuple[list[int], Image.Image]]:
        image = original.pixels(least)
        scale = image.width / original.size[0]
        return [(_box(face, original.size), _cut(image, face.scaled(scale), self._settings)) for face in faces]

    def _find(self, original: Original) -> list[Face]:
        if not hasattr(self._local, "detector"):
            self._local.detector = self._new_detector()
        width, height = original.size
        for scale in dict.fromkeys(min(1.0, size / max(width, height)) for size in self._searches):
            size = (max(1, round(width * scale)), max(1, round(height * scale)))
            with reserved(original.memory(scale)):
                pixels = original.reduced(size)
            if faces := self._local.detector.detect(pixels):
                return [face.scaled(1 / scale) for face in faces]
        return []


def _box(face: Face, size: tuple[int, int]) -> list[int]:
    left, top = max(0, round(face.x)), max(0, round(face.y))
    right, bottom = min(size[0], round(face.x + face.width)), min(size[1], round(face.y + face.height))
    return [left, top, right - left, bottom - top]


def _side(face: Face, settings: Faces) -> float:
    return max(face.width, face.height) * (1 + 2 * settings.margin)


def _cut(image: Image.Image, face: Face, settings: Faces) -> Image.Image:
    """A square around the face, slid inside the picture as far as it fits and filled with grey beyond."""
    side = max(1, round(_side(face, settings)))
    left = _slide(face.x + (face.width - side) / 2, side, image.width)
    top = _slide(face.y + (face.height - side) / 2, side, image.height)
    tilt = face.tilt if settings.align else 0.0
    spare = math.ceil(side * 0.21) if tilt else 0  # a turned square's corners reach this much further
    square = Image.new(image.mode, (side + 2 * spare,) * 2, (NEUTRAL,) * len(image.mode))
    square.paste(image, (spare - left, spare - top))
    if tilt:
        square = square.rotate(math.degrees(tilt), Image.Resampling.BICUBIC)
    inner = (spare, spare, spare + side, spare + side)
    return square.resize((settings.size, settings.size), Image.Resampling.BICUBIC, inner, reducing_gap=2)


def _slide(start: float, length: int, limit: int) -> int:
    slack = limit - length
    return round(min(max(start, 0), slack) if slack >= 0 else slack / 2)
