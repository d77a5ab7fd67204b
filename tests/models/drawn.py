"""Generated pictures that a model can learn in a few steps."""

import io
import shutil

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from picmill.inference import model
from picmill.inference.folder import About
from picmill.models.examples import Examples
from picmill.models.presets import Facts, choose
from picmill.recipe.model import Model
from picmill.recipe.pictures import Pictures

SHAPES = ["bars", "disc", "rows"]


def encoded(image, format="PNG"):
    file = io.BytesIO()
    image.save(file, format)
    return file.getvalue()


def shapes(count, seed=0, size=(40, 32)):
    random = np.random.default_rng(seed)
    labels, pictures = np.arange(count) % 3, []
    y, x = np.mgrid[: size[1], : size[0]]
    for label in labels:
        phase = random.integers(8)
        disc = np.hypot(x - size[0] / 2, y - size[1] / 2) < size[1] / 4 + phase
        lit = [(x + phase) % 8 < 4, disc, (y + phase) % 8 < 4][label]
        pixels = lit[..., None] * random.integers(120, 200, 3) + random.integers(0, 50, (*lit.shape, 3))
        pictures.append(encoded(Image.fromarray(pixels.astype(np.uint8))))
    return Examples(pictures, labels, np.arange(count) + 1000 * seed)


def scan(text, size=(200, 160), at=(30, 20), height=90, paper=235, ink=30):
    image = Image.new("L", size, paper)
    ImageDraw.Draw(image).text(at, text, ink, ImageFont.load_default(height))
    return image


def plan_for(pictures=60, **settings):
    return choose(Model(**settings), Facts(pictures, 3, 24, grey=False, faces=False, digits=False), gpu=False)


def nothing():
    return Examples([], np.arange(0), np.arange(0))


def whole(folder):
    """A trained folder as a model that takes any picture."""

    def fill(target):
        shutil.copytree(folder, target, dirs_exist_ok=True)
        About(name="drawn", version="0", pictures=Pictures(), faces=None).write(target)

    return model.Model(fill)
