"""Generated films, forms and fixed-camera shots."""

import random

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

from tests.images.scenes import scene


def grainy(image, seed):
    grain = np.random.default_rng(seed).normal(0, 3, (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))


def film(seed, frames, size=(128, 96)):
    """A shaking camera on a subject that bends, so that no frame is another one moved."""
    chance, (width, height) = random.Random(seed), size
    stage = scene(f"film {seed}", (width * 5 // 4, height * 5 // 4))
    for frame in range(frames):
        corners = [(0, 0), (0, height), (width, height), (width, 0)]
        quad = [
            value + side * chance.uniform(0.05, 0.2)
            for corner in corners
            for value, side in zip(corner, size, strict=True)
        ]
        image = stage.transform(size, Image.Transform.QUAD, quad, Image.Resampling.BILINEAR)
        yield grainy(ImageEnhance.Brightness(image).enhance(chance.uniform(0.97, 1.03)), frame)


def form(template, seed):
    layout, entries = random.Random(template), random.Random(f"{template} {seed}")
    image = Image.new("L", (300, 400), 255)
    draw = ImageDraw.Draw(image)
    draw.text((layout.randint(20, 150), 10), template.upper(), font_size=24)
    top = 50
    while top < 360:
        words = " ".join(layout.choices(["sum", "date", "order", "name", "paid", "street"], k=7))
        if layout.random() < 0.5:
            draw.text((20, top), words, font_size=12)
            top += 18
        else:
            draw.rectangle((20, top, 280, top + 26), outline=0)
            draw.text((26, top + 6), words[:14], font_size=12)
            draw.text((200, top + 6), str(entries.randrange(10**6)), font_size=12)
            top += 34
    return image


def shot(seed, marked, shake=4):
    """A part under a fixed camera."""
    chance = random.Random(f"{seed} {marked}")
    left, top = (8 + chance.randint(-shake, shake) for _ in range(2))
    image = scene("part", (176, 176)).crop((left, top, left + 160, top + 160))
    if marked:
        ImageDraw.Draw(image).circle((chance.randint(40, 120), chance.randint(40, 120)), 14, "black")
    return grainy(image, seed + 1000 * marked)
