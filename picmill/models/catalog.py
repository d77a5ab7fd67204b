"""The networks that a recipe can name."""

import difflib
from dataclasses import dataclass
from typing import Any

from picmill.errors import UserError
from picmill.recipe.model import Augment


@dataclass(frozen=True)
class Backbone:
    """A pretrained network, and the side in pixels at which it is run unless the recipe gives one."""

    source: str
    size: int = 224
    patch: int | None = None
    """Set for the transformers of vit.py, whose side must be a multiple of it. The rest are keras-hub's."""
    parts: tuple[str, ...] = ()
    """Instead of a source: backbones whose features are joined."""


BACKBONES = {
    "mobilenetv3": Backbone("hf://timm/mobilenetv3_large_100.ra_in1k"),
    "mobilenetv3-small": Backbone("hf://timm/mobilenetv3_small_100.lamb_in1k"),
    "efficientnet": Backbone("hf://timm/efficientnet_b0.ra_in1k"),
    "resnet18": Backbone("hf://timm/resnet18.tv_in1k"),
    "resnet50": Backbone("hf://timm/resnet50.a1_in1k"),
    "vgg16": Backbone("hf://timm/vgg16.tv_in1k"),
    "dinov2-small": Backbone("hf://facebook/dinov2-small", 154, patch=14),
    "dinov2-base": Backbone("hf://facebook/dinov2-base", 154, patch=14),
    "siglip": Backbone("hf://google/siglip-base-patch16-224", patch=16),
    "siglip+dinov2": Backbone("", patch=16, parts=("siglip", "dinov2-base")),
}

SCRATCH = ("small-cnn", "wide-cnn")

_AS_PUBLISHED: dict[str, Any] = {
    "method": "scratch",
    "channels": 3,
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "batch": 32,
    "schedule": "constant",
    "weight_decay": 0,
    "label_smoothing": 0,
    "patience": 0,
    "augment": Augment(),
    "views": 1,
}

# The five scripts that picmill grew out of, with their own settings.
ORIGINALS: dict[str, dict[str, Any]] = {
    "original-contest": _AS_PUBLISHED | {"size": 32, "learning_rate": 1e-4, "batch": 25, "epochs": 1},
    "original-handwriting": _AS_PUBLISHED | {"size": 28, "channels": 1, "batch": 100, "steps": 20_000},
    "original-ages": _AS_PUBLISHED
    | {"size": 227, "optimizer": "sgd", "learning_rate": 0.01, "schedule": "inverse", "epochs": 30}
    | {"augment": Augment(shear=0.2, zoom=0.2, flip=True)},
    "original-car-damage": _AS_PUBLISHED | {"size": 64, "optimizer": "rmsprop", "epochs": 10},
    "original-expressions": _AS_PUBLISHED | {"method": "finetune", "size": 48, "epochs": 30},
}


def backbone(name: str) -> Backbone:
    if name in BACKBONES:
        return BACKBONES[name]
    if name.startswith("hf://") and name.count("/") == 3:
        return Backbone(name)
    if name.startswith("keras-hub:"):
        return Backbone(name.removeprefix("keras-hub:"))
    names = [*BACKBONES, *SCRATCH, *ORIGINALS]
    guess = "".join(f" Did you mean {close!r}?" for close in difflib.get_close_matches(name.lower(), names, 1))
    raise UserError(
        f"model.network: there is no network named {name!r}.{guess} "
        f"Use one of {', '.join(names)}, or hf://ORG/NAME, or keras-hub:PRESET."
    )
