"""A trained model's folder, and the file in it that says what the model is."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from picmill.models.plan import Plan

CARD = "model.json"
NETWORK = "model.keras"
BACKBONE = "backbone.keras"
HEAD = "head.npz"
GLYPHS = "glyphs.npy"


@dataclass(frozen=True)
class Card:
    plan: Plan
    classes: list[str]
    temperature: float = 1.0
    """Already part of a classifier's weights. A glyph model's distances are divided by it."""
    backbone: str | None = None
    """For a frozen model, the SHA-256 of its backbone's file."""

    def write(self, folder: Path) -> None:
        (folder / CARD).write_text(json.dumps(asdict(self) | {"plan": self.plan.model_dump(mode="json")}, indent=1))

    @classmethod
    def read(cls, folder: Path) -> "Card":
        values = json.loads((folder / CARD).read_text())
        return cls(**values | {"plan": Plan(**values["plan"])})
