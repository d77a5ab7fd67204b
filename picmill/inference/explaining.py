"""Where in a picture the evidence for a class lies: the part whose hiding lowers its odds the most.

This asks only for a model's answers, so it works alike for every kind of model and of file.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from picmill.images.arrays import Still, opened
from picmill.models.predictor import Predictor

WINDOW = 0.5  # of the picture's width and height
_PLACES, _QUICK_PLACES = 6, 3  # for the window, along each side
_MAP_SIDE = 60
_MARK = (255, 190, 0)
_SHEET_SIDE, _MARGIN, _TEXT = 384, 12, 16


@dataclass(frozen=True)
class Evidence:
    seen: Image.Image  # the picture as the model saw it
    weights: np.ndarray  # over the picture, from 0 to 1
    region: list[float]  # left, top, width and height, as shares of the picture's

    def marked(self, side: int) -> Image.Image:
        """The picture, dimmed where it matters less, with a frame around the region."""
        picture = ImageOps.contain(self.seen.convert("RGB"), (side, side), Image.Resampling.BICUBIC)
        soft = ImageFilter.GaussianBlur(side / 20)  # the windows' edges would look like part of the picture
        light = Image.fromarray(np.uint8(90 + 165 * self.weights)).resize(picture.size, Image.Resampling.BICUBIC)
        picture = Image.composite(picture, Image.new("RGB", picture.size), light.filter(soft))
        left, top, width, height = np.multiply(self.region, picture.size * 2)
        frame = (left, top, max(left, left + width - 1), max(top, top + height - 1))
        ImageDraw.Draw(picture).rectangle(frame, outline=_MARK, width=max(2, side // 128))
        return picture


def evidence(predictor: Predictor, picture: Still, label: str, quick: bool = False) -> Evidence:
    """A patch is itself something to see, so unless `quick` each part is hidden in two colours."""
    pixels, column = predictor.target.read_exactly(picture), predictor.classes.index(label)
    starts = np.linspace(0, 1 - WINDOW, _QUICK_PLACES if quick else _PLACES)
    corners, usual = list(product(starts, starts)), np.median(pixels, axis=(0, 1))
    fills = [usual] if quick or not usual.any() else [usual, 0]
    hidden = np.repeat(pixels.astype(np.uint8)[None], len(fills) * len(corners), axis=0)
    for copy, (fill, corner) in zip(hidden, product(fills, corners), strict=True):
        copy[_window(corner, len(pixels))] = fill
    chances = predictor.predict(list(hidden), exact=False).probabilities.astype(np.float64) + 1e-30
    odds = np.log(chances[:, column] / np.delete(chances, column, axis=1).sum(axis=1)).reshape(len(fills), -1).mean(0)
    total, count = np.zeros((2, _MAP_SIDE, _MAP_SIDE))
    for corner, loss in zip(corners, odds.max() - odds, strict=True):
        total[_window(corner, _MAP_SIDE)] += loss
        count[_window(corner, _MAP_SIDE)] += 1
    weights = total / count - (total / count).min()
    left, top = corners[int(odds.argmin())]
    seen = opened(picture) if predictor.target.resizes else Image.fromarray(pixels.astype(np.uint8))
    return Evidence(seen, weights / max(weights.max(), 1e-12), [round(left, 3), round(top, 3), WINDOW, WINDOW])


def _window(corner: tuple[float, float], side: int) -> tuple[slice, slice]:
    across, down = (slice(round(start * side), round((start + WINDOW) * side)) for start in corner)
    return down, across


def sheet(found: Evidence, title: str, similar: Sequence[tuple[str, bytes]]) -> bytes:
    """A PNG of the marked picture and, beside it, up to four training pictures with their classes."""
    cell, top = (_SHEET_SIDE - _MARGIN) // 2, _TEXT + 2 * _MARGIN
    beside = 2 * (cell + _MARGIN) if similar else 0
    page = Image.new("RGB", (_SHEET_SIDE + 2 * _MARGIN + beside, top + _SHEET_SIDE + _MARGIN), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(_TEXT)

    def caption(x: int, y: int, text: str, width: int) -> None:
        words = " ".join(text.split())[:200]
        while draw.textlength(words, font) > width:
            words = words[:-1]
        draw.text((x, y), words, "black", font)

    caption(_MARGIN, _MARGIN, title, _SHEET_SIDE)
    page.paste(found.marked(_SHEET_SIDE), (_MARGIN, top))
    if similar:
        caption(_SHEET_SIDE + 2 * _MARGIN, _MARGIN, "The most similar training pictures", beside)
    for number, (label, data) in enumerate(similar[:4]):
        x, y = _SHEET_SIDE + 2 * _MARGIN + number % 2 * (cell + _MARGIN), top + number // 2 * (cell + _MARGIN)
        small = ImageOps.contain(Image.open(io.BytesIO(data)), (cell, cell - _TEXT - 6))
        page.paste(small, (x, y))
        caption(x, y + small.height + 2, label, cell)
    file = io.BytesIO()
    page.save(file, "PNG")
    return file.getvalue()
