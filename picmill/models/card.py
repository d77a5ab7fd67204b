"""A trained model's folder, and the file in it that says what the model is."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel

from picmill.models.plan import Plan
from picmill.targets.classes import Classes
from picmill.targets.registry import TARGETS

CARD = "model.json"
NETWORK = "model.keras"
BACKBONE = "backbone.keras"
ONNX = "model.onnx"  # in place of the others, in the folder of an unpacked export
FAMILIAR = "familiar.npz"
FEATURES = "features"  # the layer of a saved network whose outputs the head takes
HEAD = "head.npz"
REFERENCES = "glyphs.npy"


def target_of(plan: Plan, references: np.ndarray | None = None) -> Classes:
    return TARGETS[plan.task](plan.network, plan.size, plan.channels, references)


class Card(BaseModel, frozen=True):
    plan: Plan
    classes: list[str]
    temperature: float = 1.0
    """For the target to apply, unless its ending has made it part of the network."""
    backbone: str | None = None
    """For a frozen model, the SHA-256 of its backbone's file."""
    features: str | None = None
    """For an ONNX network, the tensor that holds the features."""

    def write(self, folder: Path) -> None:
        (folder / CARD).write_bytes(self.model_dump_json(indent=1).encode())

    @classmethod
    def read(cls, folder: Path) -> "Card":
        return cls.model_validate_json((folder / CARD).read_bytes())
