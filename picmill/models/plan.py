"""From a recipe's model section, the data and the hardware to everything that determines training."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from picmill.errors import UserError
from picmill.hashing import fingerprint, sha256
from picmill.models import catalog, weights
from picmill.recipe.model import Augment, Method, Model, Optimizer, Schedule, Task

# Raise these when a change to the code or to a backbone's commit changes the features, or the models.
_FEATURES_VERSION = 3
_TRAINING_VERSION = 3

# Pretrained networks learnt from photos. On many pictures this small, a network of their own does better.
_TINY_SIDE = 64
_MANY_PICTURES = 5_000

LIGHT_AUGMENT = Augment(flip=True, shift=0.06, zoom=0.1, rotate=10, light=0.2)

_TRAINING_SETTINGS = (
    *("epochs", "batch", "optimizer", "learning_rate", "schedule"),
    *("weight_decay", "label_smoothing", "patience", "augment"),
)


@dataclass(frozen=True)
class Facts:
    pictures: int
    """In the training split."""
    classes: int
    side: int
    """The median short side, in pixels."""
    grey: bool
    faces: bool
    digits: bool
    """Every label is a single character."""
    edits: bool = False
    """The classes are edits of the same photos, which mirroring or a change of light might undo."""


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


def choose(settings: Model, facts: Facts, gpu: bool) -> Plan:
    network, method, reason = _network(settings, facts, gpu)
    _check(settings, network, method)
    if network in catalog.ORIGINALS:
        values = dict(catalog.ORIGINALS[network])
    elif method == "frozen":
        values = {"size": catalog.backbone(network).size}
    elif method == "finetune":
        values = _finetuning(settings, facts, network, gpu)
    else:
        values = _from_scratch(settings, facts, network, gpu)
    values |= {name: value for name in ("size", *_TRAINING_SETTINGS) if (value := getattr(settings, name)) is not None}
    if steps := values.pop("steps", None):
        values.setdefault("epochs", min(1000, math.ceil(steps * values["batch"] / max(1, facts.pictures))))
    if method != "frozen":
        values.setdefault("patience", max(5, values["epochs"] // 2))
        values["time_limit"] = settings.time_limit
        if settings.augment is None and values["augment"].erase:
            values["calm_epochs"] = values["epochs"] // 7
        if not values["augment"].flip:
            values["views"] = 1
    if settings.task == "glyphs":
        values["glyph_source"] = _glyph_source(settings)
    if method != "scratch" and network not in (*catalog.BACKBONES, *catalog.ORIGINALS):
        values["commit"] = weights.commit(network)
    plan = Plan(
        **values | {"task": settings.task, "method": method, "network": network, "seed": settings.seed},
        class_weights=settings.class_weights,
        ordered=tuple(settings.ordered),
    )
    _check_size(plan)
    length = f" for {plan.epochs} epoch{'s' * (plan.epochs > 1)}" if plan.epochs else ""
    return plan.model_copy(update={"why": f"Chose {plan.title} at {plan.size} px{length}: {reason}."})


def _network(settings: Model, facts: Facts, gpu: bool) -> tuple[str, Method, str]:
    preset, method, network = settings.preset, settings.method, settings.network
    trains = any(getattr(settings, name) is not None for name in _TRAINING_SETTINGS)
    if network in catalog.ORIGINALS:
        return network, catalog.ORIGINALS[network]["method"], "the recipe names it, and it keeps its own settings"
    if network:
        usual: Method = "scratch" if network in catalog.SCRATCH else "finetune" if trains else "frozen"
        return network, usual if network in catalog.SCRATCH else method or usual, "the recipe names it"
    own = "wide-cnn" if gpu and preset == "best" else "small-cnn"
    if settings.task == "glyphs":
        return "small-cnn", "scratch", "glyphs are drawn by a small network of their own"
    if method == "scratch":
        return own, method, "the recipe asks for training from scratch"
    if method is None and facts.side <= _TINY_SIDE and facts.pictures >= _MANY_PICTURES:
        return own, "scratch", "there are many small pictures, which a network of their own learns best"
    if method == "finetune" or (method is None and trains):
        network = "dinov2-small" if gpu and preset != "fast" else "mobilenetv3"
        return network, "finetune", f"the recipe asks for training, and this suits a {'GPU' if gpu else 'CPU'}"
    if preset == "fast":
        return "mobilenetv3", "frozen", "it is the quickest way to a good model"
    if preset == "best":
        return "siglip+dinov2", "frozen", "their features together are the most accurate, and the slowest"
    return "dinov2-small", "frozen", "a head on pretrained features is accurate and retrains in seconds"


def _check(settings: Model, network: str, method: Method) -> None:
    pretrained = network not in catalog.SCRATCH and network not in catalog.ORIGINALS
    if pretrained:
        catalog.backbone(network)
    if settings.method not in (None, method) or (pretrained and method == "scratch"):
        raise UserError(f"model.method: {network} cannot be trained as {settings.method!r}. Leave the method out.")
    given = [name for name in _TRAINING_SETTINGS if getattr(settings, name) is not None]
    if method == "frozen" and given:
        raise UserError(f"model.{given[0]} has no effect on a frozen network. Remove it, or set `method: finetune`.")
    if settings.task == "glyphs" and network not in (*catalog.SCRATCH, "original-handwriting"):
        raise UserError(f"model.network: {network} cannot draw glyphs. Use small-cnn or original-handwriting.")
    if settings.task != "glyphs" and (settings.font or settings.glyphs or network == "original-handwriting"):
        raise UserError("model.font, model.glyphs and original-handwriting are for drawing glyphs. Set `task: glyphs`.")
    if settings.font and settings.glyphs:
        raise UserError("model.font and model.glyphs both give the glyphs. Keep one.")


def _check_size(plan: Plan) -> None:
    if plan.method == "scratch":
        smallest, patch = 46 if plan.network == "original-ages" else 16, None
    else:
        smallest, patch = 32, None if plan.network in catalog.ORIGINALS else catalog.backbone(plan.network).patch
    if plan.size < smallest:
        raise UserError(f"model.size: {plan.network} needs {smallest} px or more.")
    if patch and plan.size % patch:
        nearby = math.ceil(plan.size / patch) * patch
        raise UserError(f"model.size: {plan.network} needs a multiple of {patch}, such as {nearby}.")


def _augment(gentle: bool, epochs: int) -> Augment:
    """The longer a network trains, the more it gains from variety."""
    if gentle:
        return Augment(shift=0.05, zoom=0.1, rotate=10, shear=10)
    if epochs >= 80:
        return Augment(flip=True, shift=0.1, zoom=0.2, rotate=15, light=0.3, erase=0.5, mixup=0.5)
    if epochs >= 25:
        return Augment(flip=True, shift=0.1, zoom=0.15, rotate=15, light=0.3, erase=0.4)
    return LIGHT_AUGMENT


def _finetuning(settings: Model, facts: Facts, network: str, gpu: bool) -> dict[str, Any]:
    backbone = catalog.backbone(network)
    # Enlarging small pictures helps a pretrained network, but not beyond about twice their size.
    unit = backbone.patch or 32
    epochs = {"fast": 3, "balanced": 6, "best": 12}[settings.preset] * (2 if gpu else 1)
    return {
        "size": min(backbone.size, math.ceil(max(64, 2 * facts.side) / unit) * unit),
        "epochs": epochs,
        "batch": 128 if gpu and facts.pictures >= _MANY_PICTURES else 32,
        "learning_rate": 2e-5 if backbone.patch else 1e-4 if network == "vgg16" else 4e-4,
        "weight_decay": 0.05,
        "label_smoothing": 0.1,
        "augment": _augment(facts.digits or facts.edits, settings.epochs or epochs),
        "views": 2 if settings.preset == "best" else 1,
    }


def _from_scratch(settings: Model, facts: Facts, network: str, gpu: bool) -> dict[str, Any]:
    glyphs = settings.task == "glyphs"
    characters, wide = glyphs or facts.digits, network == "wide-cnn"
    batch = 256 if facts.pictures >= 20_000 else 64 if facts.pictures >= 1_000 else 32
    if characters:
        epochs = {"fast": 2, "balanced": 4, "best": 12}[settings.preset]
    else:
        epochs = 150 if wide and gpu else {"fast": 6, "balanced": 28, "best": 50}[settings.preset]
    # A few pictures need more passes to make enough steps.
    epochs = max(epochs, min(60, math.ceil(300 * batch / max(1, facts.pictures))))
    return {
        "size": 28 if glyphs else max(24, min(facts.side, _TINY_SIDE)),
        "channels": 1 if glyphs or facts.grey else 3,
        "epochs": epochs,
        "batch": batch,
        "optimizer": "muon",
        "learning_rate": 0.005 if wide else 0.015 if characters else 0.008,
        "weight_decay": 0.1 if characters else 0.2,
        "label_smoothing": 0 if glyphs else 0.1,
        "augment": _augment(characters or facts.edits, settings.epochs or epochs),
        "views": 2 if settings.preset == "fast" else 12,
    }


def _glyph_source(settings: Model) -> str:
    if settings.font and Path(settings.font).is_file():
        return sha256(Path(settings.font).read_bytes())[:16]
    if settings.glyphs and Path(settings.glyphs).is_dir():
        files = sorted(file for file in Path(settings.glyphs).iterdir() if file.is_file())
        return fingerprint([(file.name, sha256(file.read_bytes())) for file in files])
    return ""
