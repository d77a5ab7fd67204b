"""Everything that determines a training."""

import re

from pydantic import BaseModel, ConfigDict

from picmill.core.hashing import fingerprint
from picmill.models import catalog
from picmill.recipe.model import Augment, Method, Optimizer, Schedule, Task

# Raise these when a change to the code or to a backbone's commit changes the features, or the models.
_FEATURES_VERSION = 3
_TRAINING_VERSION = 3

LIGHT_AUGMENT = Augment(flip=True, shift=0.06, zoom=0.1, rotate=10, light=0.2)


class Plan(BaseModel):
    """Holds no path and no count of pictures, so equal JSON on equal data means an equal model."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: int = _TRAINING_VERSION
    task: Task
    method: Method
    network: str
    commit: str = ""
    """For a repository that the recipe names, so that every worker takes the same weights."""
    size: int
    channels: int = 3
    seed: int = 0
    class_weights: bool = False
    ordered: tuple[str, ...] = ()
    glyph_source: str = ""
    """A hash of the font or the glyph pictures."""
    epochs: int = 0
    batch: int = 0
    optimizer: Optimizer = "adam"
    learning_rate: float = 0
    schedule: Schedule = "cosine"
    weight_decay: float = 0
    label_smoothing: float = 0
    patience: int = 0
    augment: Augment = Augment()
    calm_epochs: int = 0
    """The last epochs, which get light augmentation so that the network ends on pictures like those it will see."""
    views: int = 1
    """How many copies of a picture, mirrored and cropped, the saved model averages over: 1, 2 or 12."""
    time_limit: float | None = None
    why: str = ""

    @property
    def title(self) -> str:
        if self.network in catalog.ORIGINALS or self.method == "scratch":
            return self.network
        return f"{'frozen' if self.method == 'frozen' else 'fine-tuned'} {self.network}"

    @property
    def pinned_network(self) -> str:
        """The name under which to load the weights."""
        return f"{catalog.backbone(self.network).source}@{self.commit}" if self.commit else self.network

    @property
    def features_key(self) -> str:
        """Safe as a file name."""
        name = self.pinned_network
        if name not in catalog.BACKBONES:
            name = f"{re.sub(r'[^A-Za-z0-9]+', '-', name)[:80]}-{fingerprint(name)[:8]}"
        return f"{name}-{self.size}-v{_FEATURES_VERSION}"


def code_version() -> tuple[int, int]:
    """Part of each model's version, so that a change to the code causes retraining."""
    return _TRAINING_VERSION, _FEATURES_VERSION
