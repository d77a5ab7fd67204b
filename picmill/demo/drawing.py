"""Drawn portraits. They show nobody: every feature comes from a seeded random generator."""

import io
import random
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

Colour = tuple[int, int, int]

SIZE = (144, 180)
_FINE = 2  # drawn this many times larger and then reduced, for smooth edges
_SKINS = ((244, 208, 182), (232, 190, 158), (214, 168, 132), (190, 142, 108), (168, 122, 92))


@dataclass(frozen=True)
class Look:
    """What stays the same in every picture of one contestant. Lengths are in half-heights of the face."""

    hair: Colour
    skin: Colour
    hair_length: float
    jaw: float
    eye_gap: float
    nose: float
    mouth: float


def new_look(chance: random.Random, hair: Colour) -> Look:
    between = chance.uniform
    return Look(
        hair=_shade(hair, between(0.85, 1.15)),
        skin=chance.choice(_SKINS),
        hair_length=between(0.5, 1.5),
        jaw=between(0.72, 0.84),
        eye_gap=between(0.30, 0.37),
        nose=between(0.24, 0.34),
        mouth=between(0.22, 0.32),
    )


def photo(chance: random.Random, looks: Sequence[Look]) -> Image.Image:
    """These people side by side."""
    picture = Image.new("RGB", (SIZE[0] * len(looks), SIZE[1]))
    for place, look in enumerate(looks):
        picture.paste(_portrait(chance, look), (SIZE[0] * place, 0))
    return picture


def scenery(chance: random.Random) -> Image.Image:
    return _noise(chance, SIZE, 24, "RGB")


def edited(picture: Image.Image) -> Image.Image:
    """A copy as people repost them: mirrored, trimmed and smaller."""
    return ImageOps.scale(ImageOps.crop(ImageOps.mirror(picture), 4), 0.9)


def jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=88)
    return file.getvalue()


def _portrait(chance: random.Random, look: Look) -> Image.Image:
    between = chance.uniform
    size = (SIZE[0] * _FINE, SIZE[1] * _FINE)
    canvas = Image.blend(_noise(chance, size, 14, "RGB"), Image.new("RGB", size, (205, 210, 215)), 0.7)
    draw = ImageDraw.Draw(canvas)
    unit = between(42, 48) * _FINE
    centre = (size[0] * between(0.46, 0.54), size[1] * between(0.44, 0.5))
    slope = between(-0.06, 0.06)

    def at(x: float, y: float) -> tuple[float, float]:
        return centre[0] + x * unit, centre[1] + (y + slope * x) * unit

    def oval(x: float, y: float, across: float, down: float, colour: Colour) -> None:
        x, y = at(x, y)
        draw.ellipse((x - across * unit, y - down * unit, x + across * unit, y + down * unit), colour)

    def stroke(points: Sequence[tuple[float, float]], width: float, colour: Colour) -> None:
        draw.line([at(*point) for point in points], colour, round(width * unit), joint="curve")

    oval(0, look.hair_length / 2 - 0.6, 1.08, look.hair_length / 2 + 0.75, look.hair)
    for _ in range(160):
        x, y = between(-0.9, 0.9), between(-1.0, look.hair_length - 0.5)
        stroke([(x, y), (x * between(1, 1.25), y + between(0.1, 0.4))], 0.04, _shade(look.hair, between(0.55, 1.35)))
    oval(0, 2.1, 1.5, 0.9, (chance.randrange(60, 200),) * 3)
    oval(0, 1.05, 0.34, 0.42, _shade(look.skin, 0.8))
    oval(0, 0, look.jaw, 1, _shade(look.skin, 0.9))
    oval(0, -0.03, look.jaw - 0.09, 0.92, look.skin)
    for _ in range(36):
        x = between(-0.7, 0.7)
        tip = (x + between(-0.15, 0.25) * (1 if x > 0 else -1), between(-0.85, -0.62) + 0.4 * x * x)
        stroke([(x * 0.8, -1.08), tip], 0.08, _shade(look.hair, between(0.65, 1.25)))
    turn = between(-0.05, 0.05)
    for side in (-1, 1):
        x = side * look.eye_gap + turn
        oval(x, -0.17, 0.23, 0.14, _shade(look.skin, 0.74))
        oval(x, -0.15, 0.15, 0.065, (225, 220, 215))
        oval(x + turn / 2, -0.15, 0.078, 0.075, (45, 32, 28))
        stroke([(x - 0.16, -0.16), (x, -0.22), (x + 0.16, -0.16)], 0.04, (45, 32, 28))
        stroke([(x - side * 0.17, -0.34), (x, -0.39), (x + side * 0.2, -0.34)], 0.06, (75, 55, 45))
        stroke([(turn + side * 0.1, -0.05), (turn + side * 0.15, look.nose - 0.04)], 0.04, _shade(look.skin, 0.87))
    oval(turn, look.nose, 0.17, 0.05, _shade(look.skin, 0.66))
    oval(turn, look.nose - 0.07, 0.08, 0.07, _shade(look.skin, 1.06))
    smile = between(0, 0.07)
    oval(turn, 0.57, look.mouth, 0.08, (176, 92, 92))
    stroke([(turn - look.mouth, 0.56 - smile), (turn, 0.57), (turn + look.mouth, 0.56 - smile)], 0.04, (95, 40, 42))
    picture = canvas.reduce(_FINE).filter(ImageFilter.GaussianBlur(0.7))
    # Dappled light makes each picture unlike every other, as the grain of real photos does.
    light = _noise(chance, SIZE, 3, "L").point(lambda level: 215 + level * 40 // 255)
    return ImageChops.multiply(picture, light.convert("RGB"))


def _noise(chance: random.Random, size: tuple[int, int], grain: int, mode: str) -> Image.Image:
    cells = (size[0] // grain, size[1] // grain)
    values = chance.randbytes(cells[0] * cells[1] * len(mode))
    return Image.frombytes(mode, cells, values).resize(size, Image.Resampling.BILINEAR)


def _shade(colour: Colour, factor: float) -> Colour:
    red, green, blue = (min(255, round(value * factor)) for value in colour)
    return red, green, blue
