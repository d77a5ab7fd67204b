"""From any of Pillow's modes to 8-bit sRGB or grey, with no transparency."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

NEUTRAL = 128  # the grey under transparency and beyond a picture's edge
TILE_PIXELS = 1 << 20
_GREY = ("1", "L", "LA", "La")


@lru_cache(maxsize=32)
def srgb_transform(profile: bytes, space: str) -> ImageCms.ImageCmsTransform | None:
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


def tiles(size: tuple[int, int]) -> list[tuple[int, int, int, int]]:
    """Boxes that cover a picture. Each step of a conversion makes a copy, which for a tile is small."""
    width, height = size
    across = min(width, TILE_PIXELS)
    down = TILE_PIXELS // across
    return [
        (left, top, min(left + across, width), min(top + down, height))
        for top in range(0, height, down)
        for left in range(0, width, across)
    ]


def plain(image: Image.Image, to_srgb: ImageCms.ImageCmsTransform | None) -> Image.Image:
    """A new image, in RGB or L."""
    boxes = tiles(image.size)
    white = _white(image) if image.mode.startswith(("I", "F")) else None
    if len(boxes) == 1:
        return _plain_tile(image, to_srgb, white)
    whole = Image.new("L" if white or image.mode in _GREY else "RGB", image.size, None)
    for box in boxes:
        whole.paste(_plain_tile(image.crop(box), to_srgb, white), box)
    return whole


def _plain_tile(image: Image.Image, to_srgb: ImageCms.ImageCmsTransform | None, white: float | None) -> Image.Image:
    if white:
        image = _eight_bits(image, white)
    mode = "L" if image.mode in _GREY else "RGB"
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


def _white(image: Image.Image) -> float:
    """For deep grey, the narrowest usual range that holds it: sensors put 12 bits in 16-bit files."""
    top = max(float(_levels(image.crop(box)).max()) for box in tiles(image.size))
    return next((white for white in (1, 255, 4095, 65535) if top <= white), top)


def _levels(image: Image.Image) -> np.ndarray:
    return np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0).clip(0)


def _eight_bits(image: Image.Image, white: float) -> Image.Image:
    values = _levels(image)
    grey = np.rint(values * (255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = NEUTRAL
    return Image.fromarray(grey)
