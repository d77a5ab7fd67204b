"""From a recipe's model section, the data and the hardware to everything that determines training."""

import math
from dataclasses import dataclass
from typing import Any

from picmill.core.errors import UserError
from picmill.models import catalog
from picmill.models.backbones import weights
from picmill.models.plan import LIGHT_AUGMENT, Plan
from picmill.recipe.model import Augment, Method, Model
from picmill.targets.registry import TARGETS

# Pretrained networks learnt from photos. On many pictures this small, a network of their own does better.
_TINY_SIDE = 64
_MANY_PICTURES = 5_000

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
    values["glyph_source"] = TARGETS[settings.task].source_of_references(settings)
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
    if (target := TARGETS[settings.task]).networks:
        return target.networks[0], "scratch", f"it takes a small network of its own to {target.verb}"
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
    if (able := TARGETS[settings.task].networks) and network not in able:
        raise UserError(f"model.network: {network} cannot {TARGETS[settings.task].verb}. Use {' or '.join(able)}.")
    for target in TARGETS.values():
        target.check(settings, network)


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
    target = TARGETS[settings.task]
    characters, wide = target.characters or facts.digits, network == "wide-cnn"
    batch = 256 if facts.pictures >= 20_000 else 64 if facts.pictures >= 1_000 else 32
    if characters:
        epochs = {"fast": 2, "balanced": 4, "best": 12}[settings.preset]
    else:
        epochs = 150 if wide and gpu else {"fast": 6, "balanced": 28, "best": 50}[settings.preset]
    # A few pictures need more passes to make enough steps.
    epochs = max(epochs, min(60, math.ceil(300 * batch / max(1, facts.pictures))))
    return {
        "size": max(24, min(facts.side, _TINY_SIDE)),
        "channels": 1 if facts.grey else 3,
        "epochs": epochs,
        "batch": batch,
        "optimizer": "muon",
        "learning_rate": 0.005 if wide else 0.015 if characters else 0.008,
        "weight_decay": 0.1 if characters else 0.2,
        "label_smoothing": 0.1,
        "augment": _augment(characters or facts.edits, settings.epochs or epochs),
        "views": 2 if settings.preset == "fast" else 12,
    } | target.training
