"""Generated pictures with the structure of photos: shapes of every size, one over another."""

import io
import random

from PIL import Image, ImageDraw, ImageFilter


def scene(seed, size=(240, 180)):
    chance = random.Random(seed)
    image = Image.new("RGB", size, "grey")
    draw = ImageDraw.Draw(image)
    for step in range(500):
        reach = max(size) * (0.02 + 0.3 / (1 + step / 12))
        x, y = (chance.uniform(0, side) for side in size)
        corners = [(x + chance.uniform(-reach, reach), y + chance.uniform(-reach, reach)) for _ in range(4)]
        draw.polygon(corners, tuple(chance.randrange(256) for _ in range(3)))
    return image.filter(ImageFilter.GaussianBlur(0.5))


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def stored_in_orientation(image, orientation):
    """A JPEG that shows `image` upright to a reader that obeys its EXIF."""
    turn = Image.Transpose
    undo = [None, turn.FLIP_LEFT_RIGHT, turn.ROTATE_180, turn.FLIP_TOP_BOTTOM, turn.TRANSPOSE, turn.ROTATE_90]
    method = [*undo, turn.TRANSVERSE, turn.ROTATE_270][orientation - 1]
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(image if method is None else image.transpose(method), "JPEG", quality=95, subsampling=0, exif=exif)
