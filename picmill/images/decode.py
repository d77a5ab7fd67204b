"""The one decoder: any supported file in, upright sRGB or grey pixels out."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from picmill.images import jpeg
from picmill.reasons import Reason, Unusable

MAX_BYTES = 64 << 20
MAX_PIXELS = 128_000_000  # above a 108-megapixel phone photo
NEUTRAL = 128  # the grey under transparency and beyond a picture's edge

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
_GENTLE = 1.5  # up to this reduction, plain interpolation leaves no jagged edges

# Pictures are handled in parallel, which is faster than dividing each among the cores.
cv2.setNumThreads(1)
# Pillow warns of large pictures, which have their own limit here, and of odd metadata, which is thrown away.
warnings.filterwarnings("ignore", module=r"PIL\.")


def decode(data: bytes) -> Image.Image:
    """The first frame at full size: upright, RGB or L, with no metadata. Raises Unusable."""
    return Original(data).pixels()


def as_grey(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels


class Original:
    """A file whose header has been read. Its `size` is that of the upright picture."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        with _reading():
            image = _open(data)
            # Pillow itself turns a TIFF.
            self._orientation = 1 if image.format == "TIFF" else _orientation(image)
        self._unread = [image]
        self.size = image.size[::-1] if self._orientation in _SIDEWAYS else image.size
        self.is_jpeg = image.format in ("JPEG", "MPO")
        tables = getattr(image, "quantization", None)
        self._mode = image.mode
        self.coarseness = sum(tables[min(tables)]) / 64 if tables else 0.0  # JPEG's mean quantisation step
        profile = image.info.get("icc_profile")
        space = "CMYK" if image.mode == "CMYK" else "RGB"
        self._to_srgb = _to_srgb(profile, space) if profile and isinstance(profile, bytes) else None
        self.is_plain_jpeg = self.is_jpeg and space == "RGB" and self._orientation == 1 and not self._to_srgb

    def pixels(self, scale: float = 1.0) -> Image.Image:
        """The picture at `scale` times its size or more: a JPEG can be decoded at a half, a quarter or an eighth."""
        with _reading():
            image = self._unread.pop() if self._unread else _open(self.data)
            if self.is_jpeg:
                _load_jpeg(image, self.data, scale)
            image.load()
            return self._upright(_plain(image, self._to_srgb))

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
            image = self._upright(_plain(Image.fromarray(pixels), self._to_srgb))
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
    if image.width * image.height > MAX_PIXELS:
        raise Unusable(Reason.TOO_LARGE, f"{image.width} x {image.height} pixels")
    return image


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
        if longer.tobytes() != image.tobytes():
            raise Unusable(Reason.CORRUPT, "the JPEG ends before its last row")


@lru_cache(maxsize=32)
def _to_srgb(profile: bytes, space: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is sRGB already, is damaged or is for another colour space."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" in ImageCms.getProfileDescription(source):
            return None
        # Without its one-pixel cache a transform can be shared by threads.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), space, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None


def _plain(image: Image.Image, to_srgb: ImageCms.ImageCmsTransform | None) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    alpha = None
    if image.has_transparency_data:
        image = image.convert(mode + "A")
        alpha = image.getchannel("A")
    if to_srgb and mode == "RGB":
        image = to_srgb.apply(image.convert(to_srgb.input_mode))
    # A format's own class keeps hold of tags, so the pixels move to a plain image.
    image = image.convert(mode)
    if alpha is None:
        return image
    return Image.composite(image, Image.new("L", image.size, NEUTRAL).convert(mode), alpha)


def _eight_bits(image: Image.Image) -> Image.Image:
    """Deep grey, scaled from the narrowest usual range that holds it: sensors put 12 bits in 16-bit files."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0).clip(0)
    top = float(values.max())
    white = next((white for white in (1, 255, 4095, 65535) if top <= white), top)
    grey = np.rint(values * (255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = NEUTRAL
    return Image.fromarray(grey)
