"""Runs a trained model, in float32."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from picmill.images.arrays import batches, exact_square, in_steady_batches
from picmill.models.backbones.features import extractor_of
from picmill.models.card import BACKBONE, GLYPHS, HEAD, NETWORK, Card
from picmill.models.heads.calibration import softmax
from picmill.models.runtime.frameworks import start_keras
from picmill.targets import glyphs

_PIXELS_A_BATCH = 2**19


@dataclass(frozen=True)
class Outputs:
    probabilities: np.ndarray
    """float[pictures, classes]. For a glyph model, the highest is that of the glyph nearest to the drawing."""
    drawings: np.ndarray | None = None
    """float[pictures, height, width] from 0 to 1, light on dark."""


class Predictor:
    def __init__(self, folder: Path) -> None:
        self._folder, self._card = folder, Card.read(folder)
        self._turn = threading.Lock()
        self.plan = self._card.plan
        self.classes = self._card.classes
        self.task = self.plan.task
        self.targets = np.load(folder / GLYPHS).astype(np.float32) / 255 if self.task == "glyphs" else None

    def predict(self, pictures: Sequence[bytes], features: np.ndarray | None = None) -> Outputs:
        """`features`, if given, are the pictures' exact features, and save a frozen model from computing them."""
        if not len(pictures if features is None else features):
            return Outputs(np.zeros((0, len(self.classes))), None if self.targets is None else self.targets[:0])
        if self._card.backbone:
            if features is None:
                backbone = extractor_of(self._folder / BACKBONE, self._card.backbone, self.plan.size)
                features = backbone.embed(pictures, exact=True)
            with np.load(self._folder / HEAD) as head:
                return Outputs(softmax((features - head["mean"]).astype(np.float64) @ head["kernel"] + head["bias"]))
        # A power of two, so that calls of many sizes compile few programs.
        most = max(1, _PIXELS_A_BATCH // (self.plan.views * self.plan.size**2))
        length = 1 << (min(len(pictures), most) - 1).bit_length()
        with self._turn:
            outputs = in_steady_batches(self._network, batches(pictures, self.pixels, length), length)
        if self.targets is None:
            return Outputs(outputs)
        return Outputs(softmax(glyphs.nearness(outputs, self.targets) / self._card.temperature), outputs)

    def pixels(self, picture: bytes) -> np.ndarray:
        """float32[size, size, 3], as the network gets the picture."""
        if self.task == "glyphs":
            return np.repeat(glyphs.normalised(picture, self.plan.size), 3, axis=-1).astype(np.float32)
        return exact_square(picture, self.plan.size)

    @cached_property
    def _network(self) -> Callable[[np.ndarray], np.ndarray]:
        start_keras()
        from picmill.models.runtime import devices

        return devices.runner(self._folder / NETWORK, exact=True)
