"""Runs a trained model, in float32."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from picmill.images.arrays import Pixels, in_steady_batches
from picmill.models.backbones.features import extractor_of
from picmill.models.card import BACKBONE, HEAD, NETWORK, REFERENCES, Card, target_of
from picmill.models.runtime.frameworks import start_keras
from picmill.targets.calibration import softmax
from picmill.targets.classes import Outputs

_PIXELS_A_BATCH = 2**19


class Predictor:
    def __init__(self, folder: Path) -> None:
        self._folder, self._card = folder, Card.read(folder)
        self._turn = threading.Lock()
        self.plan = self._card.plan
        self.classes = self._card.classes
        self.target = target_of(self.plan, np.load(folder / REFERENCES) if (folder / REFERENCES).exists() else None)

    def predict(self, pictures: Sequence[bytes], features: np.ndarray | None = None) -> Outputs:
        """`features`, if given, are the pictures' exact features, and save a frozen model from computing them."""
        if not len(pictures if features is None else features):
            return Outputs(np.zeros((0, len(self.classes))), np.zeros(0))
        return self.target.outputs(self._exported(pictures, features), self._card.temperature)

    def _exported(self, pictures: Sequence[bytes], features: np.ndarray | None) -> np.ndarray:
        if self._card.backbone:
            if features is None:
                backbone = extractor_of(self._folder / BACKBONE, self._card.backbone, self.plan.size)
                features = backbone.embed(pictures, exact=True)
            with np.load(self._folder / HEAD) as head:
                return softmax((features - head["mean"]).astype(np.float64) @ head["kernel"] + head["bias"])
        # A power of two, so that calls of many sizes compile few programs.
        most = max(1, _PIXELS_A_BATCH // (self.plan.views * self.plan.size**2))
        length = 1 << (min(len(pictures), most) - 1).bit_length()
        with self._turn:
            return in_steady_batches(self._network, Pixels(pictures, self.target.read_exactly).in_order(length), length)

    @cached_property
    def _network(self) -> Callable[[np.ndarray], np.ndarray]:
        start_keras()
        from picmill.models.runtime import devices

        return devices.runner(self._folder / NETWORK, exact=True)
