"""From a file's bytes to the picture that models see, in building and in predicting alike."""

import io
from dataclasses import dataclass

from PIL import Image

from picmill.hashing import sha256
from picmill.images import jpeg
from picmill.images.decode import Original
from picmill.images.quality import judge
from picmill.reasons import Reason
from picmill.recipe.pictures import Faces, Pictures

VERSION = 1

JPEG_QUALITY = 92
LONGEST = 8  # a strip is reduced until its long side is at most this many times the stored size
_LOSSLESS_SIDE = 96  # JPEG's blocks would show in so small a picture
_RAW_PIXELS = 64 * 64  # compressing fewer costs more time than the space is worth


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


class Preparer:
    """Safe to share between threads."""

    def __init__(self, pictures: Pictures, faces: Faces | None) -> None:
        self._pictures = pictures
        self._cropper = None
        if faces:
            from picmill.images.faces import Cropper

            self._cropper = Cropper(faces)

    def prepare(self, data: bytes) -> list[Prepared]:
        """One picture, or with `keep: all` one for each face, the largest first. Raises Unusable."""
        original = Original(data)
        if self._cropper:
            return [self._finish(original, crop, face) for face, crop in self._cropper.crop(original)]
        width, height = original.size
        size = self._pictures.size
        scale = min(1.0, size / min(width, height), LONGEST * size / max(width, height))
        image = original.pixels(scale)
        stored = (max(1, round(width * scale)), max(1, round(height * scale)))
        return [self._finish(original, image.resize(stored, Image.Resampling.BILINEAR, reducing_gap=2), None)]

    def _finish(self, original: Original, image: Image.Image, face: list[int] | None) -> Prepared:
        untouched = face is None and image.size == original.size
        mode = image.mode
        image = _grey_if_colourless(image)
        blank, flags = judge(image)
        if untouched and original.is_plain_jpeg and image.mode == mode:
            data = jpeg.without_metadata(original.data)
        else:
            data = _encode(image, lossless=untouched or min(image.size) <= _LOSSLESS_SIDE)
        width, height = original.size
        area = face[2] * face[3] if face else width * height
        return Prepared(
            data=data,
            width=width,
            height=height,
            side=min(image.size),
            grey=image.mode == "L",
            face=face,
            pixels=sha256(f"{image.mode}{image.size}".encode() + image.tobytes())[:32],
            quality=area + 1 / (2 + original.coarseness),
            flags=flags,
            unfit=Reason.TOO_SMALL if min(width, height) < self._pictures.min_size else Reason.BLANK if blank else None,
        )


def _grey_if_colourless(image: Image.Image) -> Image.Image:
    if image.mode == "L":
        return image
    # A few pixels settle it for nearly every colour picture.
    for part in (image.resize((8, 8), Image.Resampling.NEAREST), image):
        values = part.tobytes()
        if not values[0::3] == values[1::3] == values[2::3]:
            return image
    return image.getchannel(0)


def _encode(image: Image.Image, lossless: bool) -> bytes:
    file = io.BytesIO()
    if not lossless:
        image.save(file, "JPEG", quality=JPEG_QUALITY)
    elif image.mode == "L" and image.width * image.height <= _RAW_PIXELS:
        image.save(file, "PPM")
    else:
        image.save(file, "PNG", compress_level=1)
    return file.getvalue()
