"""Runs a trained model on prepared pictures. Safe to share between threads."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from picmill.core.errors import RunError
from picmill.images.arrays import Picture, Pixels, in_steady_batches, unless_read
from picmill.models.backbones.features import Extractor, extractor_of
from picmill.models.card import BACKBONE, FAMILIAR, HEAD, NETWORK, ONNX, REFERENCES, Card, target_of
from picmill.models.heads.familiar import Familiar
from picmill.models.runtime.cpu import CpuNetwork
from picmill.models.runtime.frameworks import start_keras
from picmill.targets.calibration import softmax
from picmill.targets.classes import Outputs

_PIXELS_A_BATCH = 2**19


class Predictor:
    def __init__(self, folder: Path) -> None:
        self._folder, self._card = folder, Card.read(folder)
        self.plan = self._card.plan
        self.classes = self._card.classes
        self.target = target_of(self.plan, np.load(folder / REFERENCES) if (folder / REFERENCES).exists() else None)
        self._read = partial(unless_read, self.target.read_exactly)
        self._familiar = Familiar.read(folder / FAMILIAR) if (folder / FAMILIAR).exists() else None
        self._head = dict(np.load(folder / HEAD)) if self._card.backbone else {}
        self._onnx = CpuNetwork(self._compiled_onnx) if (folder / ONNX).exists() else None
        self._turn = threading.Lock()

    def predict(self, pictures: Sequence[Picture], features: np.ndarray | None = None, exact: bool = True) -> Outputs:
        """`features`, if given, are the pictures' exact features, and save a frozen model from computing them.

        Unless `exact`, a frozen model may compute in 16 bits.
        """
        if not len(pictures if features is None else features):
            return Outputs(np.zeros((0, len(self.classes))), np.zeros(0))
        if self._card.backbone:
            if features is None:
                self._backbone.file = self._folder / BACKBONE  # a model that shares it may be gone, with its folder
                features = self._backbone.embed(pictures, exact)
            head = self._head
            exported = softmax((features - head["mean"]).astype(np.float64) @ head["kernel"] + head["bias"])
        else:
            exported, *named = self._onnx.run(pictures, self._read, True) if self._onnx else self._in_keras(pictures)
            features = named[0] if named else None
        outputs = replace(self.target.outputs(exported, self._card.temperature), features=features)
        if self._familiar is None or features is None:
            return outputs
        return replace(outputs, unfamiliar=self._familiar.distances(features) > self._familiar.limit)

    @cached_property
    def _backbone(self) -> Extractor:
        return extractor_of(self._folder / BACKBONE, self._card.backbone or "", self.plan.size)

    def _compiled_onnx(self, core: Any, settings: dict[str, Any]) -> Any:
        network = core.read_model(self._folder / ONNX)
        network.reshape([1, self.plan.size, self.plan.size, 3])
        if self._card.features:
            network.add_outputs(self._card.features)
        return core.compile_model(network, "CPU", settings)

    def _in_keras(self, pictures: Sequence[Picture]) -> list[np.ndarray]:
        # A power of two, so that calls of many sizes compile few programs.
        most = max(1, _PIXELS_A_BATCH // (self.plan.views * self.plan.size**2))
        length = 1 << (min(len(pictures), most) - 1).bit_length()
        with self._turn:
            return in_steady_batches(self._network, Pixels(pictures, self._read).in_order(length), length)

    @cached_property
    def _network(self) -> Callable[[np.ndarray], Any]:
        start_keras()
        from picmill.models.runtime import devices

        try:
            return devices.runner(self._folder / NETWORK, exact=True)
        except (ValueError, TypeError, KeyError, OSError) as error:
            reason = " ".join(str(error).split())[:200]
            raise RunError(
                f"This version of Keras cannot load the model ({reason}). Export or train it again."
            ) from error
