"""The one decoder: any supported file in, upright sRGB or grey pixels out."""

import io
import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import cache, partial

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from picmill.core.reasons import Reason, Unusable
from picmill.images import jpeg
from picmill.images.budget import reserved
from picmill.images.colours import TILE_PIXELS, plain, srgb_transform, tiles
from picmill.images.opencv import cv2

MAX_BYTES = 64 << 20
MAX_PIXELS = 128_000_000  # above a 108-megapixel phone photo

# Each format by the start of its files. Pillow knows many more, some of which run outside programs.
_FORMATS = {
    "JPEG": (b"\xff\xd8\xff",),
    "PNG": (b"\x89PNG",),
    "PPM": (b"P5", b"P6"),
    "GIF": (b"GIF8",),
    "BMP": (b"BM",),
    "WEBP": (b"RIFF",),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
}
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
# Bytes for each pixel at the height of decoding. Pillow keeps 4, twice over; some formats' libraries keep more copies.
_USUAL_BYTES = 8
_BYTES_A_PIXEL = {"JPEG": 16, "MPO": 16, "TIFF": 12, "WEBP": 20, "AVIF": 24, "HEIF": 24}
_TILE_BYTES = 16  # for each pixel of the tile that is being converted
_copying = threading.Lock()
_GENTLE = 1.5  # up to this reduction, plain interpolation leaves no jagged edges


def decode(data: bytes) -> Image.Image:
    """The first frame at full size: upright, RGB or L, with no metadata. Raises Unusable."""
    return Original(data).pixels()


def as_grey(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels


class Original:
    """A file whose header has been read. Its `size` is that of the upright picture."""

    def __init__(self, data: bytes | Image.Image) -> None:
        """Given an image instead of a file, it works on copies."""
        self._open = partial(_open, data) if isinstance(data, bytes) else partial(_copy, data)
        self.data = data = data if isinstance(data, bytes) else b""
        gif = data.startswith(_FORMATS["GIF"])
        # Opening a GIF can already fill a whole frame, so that is done within the budget and is not kept.
        with _reading(), reserved(4 * _gif_pixels(data)) if gif else nullcontext():
            image = self._open()
            # Pillow itself turns a TIFF.
            self._orientation = 1 if image.format == "TIFF" else _orientation(image)
        self._unread = [] if gif else [image]
        self._format = image.format or ""
        self.size = image.size[::-1] if self._orientation in _SIDEWAYS else image.size
        self.is_jpeg = image.format in ("JPEG", "MPO")
        tables = getattr(image, "quantization", None)
        self._mode = image.mode
        self.coarseness = sum(tables[min(tables)]) / 64 if tables else 0.0  # JPEG's mean quantisation step
        profile = image.info.get("icc_profile")
        space = "CMYK" if image.mode == "CMYK" else "RGB"
        self._to_srgb = srgb_transform(profile, space) if profile and isinstance(profile, bytes) else None
        self.is_plain_jpeg = self.is_jpeg and space == "RGB" and self._orientation == 1 and not self._to_srgb

    def memory(self, scale: float = 1.0) -> int:
        """The most bytes that `pixels` or `reduced` take at this scale, which the caller reserves."""
        width, height = self.size
        count = (width + 2) * (height + 2)  # each row has a pointer too, which counts in a thin strip
        each = _BYTES_A_PIXEL.get(self._format, _USUAL_BYTES)
        if self.is_jpeg and jpeg.is_single_scan(self.data):
            count, each = math.ceil(count * min(1, max(2 * scale, 1 / 8)) ** 2), _USUAL_BYTES
        return count * each + min(count, TILE_PIXELS) * _TILE_BYTES

    def pixels(self, scale: float = 1.0) -> Image.Image:
        """The picture at `scale` times its size or more: a JPEG can be decoded at a half, a quarter or an eighth."""
        with _reading():
            return self._upright(self._unturned(scale))

    def _unturned(self, scale: float) -> Image.Image:
        # Closed even on failure, since an exception keeps hold of it for as long as the exception lives.
        with closing(self._unread.pop() if self._unread else self._open()) as image:
            if self.is_jpeg:
                _load_jpeg(image, self.data, scale)
            image.load()
            return plain(image, self._to_srgb)

    def reduced(self, size: tuple[int, int]) -> np.ndarray:
        """The pixels at `size`, which is no larger than the picture's own."""
        pixels = None
        if size != self.size and self.is_jpeg and self._mode == "RGB":
            pixels = _reduced_jpeg(self.data, size[::-1] if self._orientation in _SIDEWAYS else size)
        if pixels is None:
            image = self.pixels(max(size[0] / self.size[0], size[1] / self.size[1]))
        elif self.is_plain_jpeg and pixels.shape[1::-1] == size:
            return pixels
        else:
            image = self._upright(plain(Image.fromarray(pixels), self._to_srgb))
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR, reducing_gap=2))

    def _upright(self, image: Image.Image) -> Image.Image:
        if self._orientation in _UPRIGHT:
            image = image.transpose(_UPRIGHT[self._orientation])
        image.info = {}
        return image


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (Unusable, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError:
        raise Unusable(Reason.TOO_LARGE, f"more than {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise Unusable(Reason.CORRUPT, "its header cannot be read") from None
    except Exception as error:  # Pillow's format plugins raise nearly every built-in kind on damaged files
        raise Unusable(Reason.CORRUPT, str(error).strip()[:200]) from None


def _open(data: bytes) -> Image.Image:
    if len(data) > MAX_BYTES:
        raise Unusable(Reason.TOO_LARGE, f"more than {MAX_BYTES >> 20} MB")
    formats = [name for name, starts in _FORMATS.items() if data.startswith(starts)]
    if data[4:8] == b"ftyp":
        _register_heif()
        formats = ["AVIF", "HEIF"]
    if not formats:
        raise Unusable(Reason.NOT_IMAGE, "" if data else "an empty file")
    try:
        image = Image.open(io.BytesIO(data), formats=formats)
    except UnidentifiedImageError:
        if formats[0] in ("JPEG", "PNG", "GIF", "TIFF"):
            raise
        raise Unusable(Reason.NOT_IMAGE) from None  # films, sounds and text can start as the other formats do
    return _within_limit(image)


def _copy(image: Image.Image) -> Image.Image:
    with _copying:  # an image reads its file when it is first used, and threads may share one
        return _within_limit(image).copy()


def _within_limit(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise Unusable(Reason.TOO_LARGE, f"{image.width} x {image.height} pixels")
    if not image.width * image.height:
        raise Unusable(Reason.NOT_IMAGE, "it has no pixels")
    return image


def _gif_pixels(data: bytes) -> int:
    return int.from_bytes(data[6:8], "little") * int.from_bytes(data[8:10], "little")


@cache
def _register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def _orientation(image: Image.Image) -> int:
    try:
        # The base method, since a PNG's own decodes every pixel in search of late metadata.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except Exception:  # damaged metadata does not spoil the pixels
        return 1
    return value if isinstance(value, int) and value in _UPRIGHT else 1


def _reduced_jpeg(data: bytes, size: tuple[int, int]) -> np.ndarray | None:
    """At `size` or more, sooner than Pillow, by decoding at any number of eighths.

    None for a file with any flaw, since only `_load_jpeg` tells the harmless flaws from the others.
    """
    try:
        pixels = simplejpeg.decode_jpeg(data, min_width=size[0], min_height=size[1], strict=True)
    except ValueError:
        return None
    if pixels.shape[1] <= _GENTLE * size[0]:
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR_EXACT)
    return pixels


def _load_jpeg(image: Image.Image, data: bytes, scale: float) -> None:
    """Decode, refusing the two kinds of unfinished file that libjpeg would complete with grey or noise."""
    if not data.endswith(jpeg.END):
        data = jpeg.without_metadata(data)  # raises for a download whose remainder is still zeros
    wanted = (math.ceil(image.width * scale), math.ceil(image.height * scale))
    image.draft(None, wanted)
    if image.getpixel((-1, -1)) in (128, (128, 128, 128)):
        # The corner has the grey of missing data. If it is missing, more data before the end marker changes pixels.
        longer = _open(data[:-2] + bytes(range(255)) + jpeg.END)
        longer.draft(None, wanted)
        with closing(longer):
            if any(longer.crop(box).tobytes() != image.crop(box).tobytes() for box in tiles(image.size)):
                raise Unusable(Reason.CORRUPT, "the JPEG ends before its last row")
