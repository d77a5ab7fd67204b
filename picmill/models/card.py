"""A trained model's folder, and the file in it that says what the model is."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from picmill.models.plan import Plan
from picmill.targets.classes import Classes
from picmill.targets.registry import TARGETS

CARD = "model.json"
NETWORK = "model.keras"
BACKBONE = "backbone.keras"
HEAD = "head.npz"
REFERENCES = "glyphs.npy"


def target_of(plan: Plan, references: np.ndarray | None = None) -> Classes:
    return TARGETS[plan.task](plan.network, plan.size, plan.channels, references)


@dataclass(frozen=True)
class Card:
    plan: Plan
    classes: list[str]
    temperature: float = 1.0
    """For the target to apply, unless its ending has made it part of the network."""
    backbone: str | None = None
    """For a frozen model, the SHA-256 of its backbone's file."""

    def write(self, folder: Path) -> None:
        (folder / CARD).write_text(json.dumps(asdict(self) | {"plan": self.plan.model_dump(mode="json")}, indent=1))

    @classmethod
    def read(cls, folder: Path) -> "Card":
        values = json.loads((folder / CARD).read_text())
        return cls(**values | {"plan": Plan(**values["plan"])})
