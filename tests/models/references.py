"""What the publishers' own code makes of two generated pictures, for each backbone of the catalogue."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

from picmill.models import catalog

FOLDER = Path(__file__).with_name("backbone_outputs")


def pictures():
    """Neither square nor symmetric, and coloured, so that a flip or a swap of axes or channels shows."""
    y, x = np.mgrid[:240, :300]
    waves = np.stack([np.sin(x / 7 + y / 31), np.cos(np.hypot(x - 90, y - 70) / 5), np.sin(x * y / 4000)], -1)
    tiles = np.stack([(x // 37 * 53 + y // 23 * 91) % 256, x * 255 // 300, (x + 2 * y) % 64 * 4], -1)
    files = [io.BytesIO(), io.BytesIO()]
    for file, pixels in zip(files, (128 + 120 * waves, tiles), strict=True):
        Image.fromarray(pixels.astype(np.uint8)).save(file, "PNG")
    return [file.getvalue() for file in files]


def sketch(features):
    """128 random mixtures of a picture's features, each of which depends on all. RandomState's stream never changes."""
    width = features.shape[1]
    return features @ np.random.RandomState(0).standard_normal((width, 128)) / width**0.5


def weights_of(network):
    parts = map(catalog.backbone, catalog.backbone(network).parts or [network])
    return [f"{part.repository}@{part.revision}" for part in parts]


def write(network, features):
    rounded = [[float(f"{value:.6g}") for value in row] for row in sketch(features)]
    reference = {"weights": weights_of(network), "width": features.shape[1], "sketch": rounded}
    (FOLDER / f"{network}.json").write_text(json.dumps(reference) + "\n")


def read(network):
    return json.loads((FOLDER / f"{network}.json").read_text())
