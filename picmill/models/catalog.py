"""The networks that a recipe can name."""

import difflib
from dataclasses import dataclass
from functools import partial
from typing import Any

from picmill.core.errors import UserError
from picmill.recipe.model import Augment


@dataclass(frozen=True)
class Backbone:
    """A pretrained network, and the side in pixels at which it is run unless the recipe gives one."""

    source: str
    revision: str = ""
    """Of a repository on the Hub. Each of BACKBONES has a commit."""
    size: int = 224
    patch: int | None = None
    """A transformer's side must be a multiple of it."""
    builder: str = ""
    """MODULE:FUNCTION in `backbones`, called like `vit.dinov2`. Without one, keras-hub builds the network."""
    normalisation: tuple[Any, Any] = (0, 1)
    """For a builder: the mean and deviation of pixels from 0 to 1, as preprocessor_config.json has them."""
    conv_head: bool = False
    """A MobileNetV3's layer after the pooling, which keras-hub leaves out, costs little and adds to accuracy."""
    parts: tuple[str, ...] = ()
    """Instead of a source: backbones whose features are joined."""

    @property
    def repository(self) -> str:
        """Its name on the Hugging Face Hub, or nothing if it is from elsewhere."""
        return self.source.removeprefix("hf://") if self.source.startswith("hf://") else ""


_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_mobilenet = partial(Backbone, conv_head=True)
_dinov2 = partial(Backbone, size=154, patch=14, builder="vit:dinov2", normalisation=_IMAGENET)
_siglip = partial(Backbone, patch=16, builder="vit:siglip", normalisation=(0.5, 0.5))

BACKBONES = {
    "mobilenetv3": _mobilenet("hf://timm/mobilenetv3_large_100.ra_in1k", "96f46a1c52932f27492dff66c72378eb99b443a7"),
    "mobilenetv3-small": _mobilenet(
        "hf://timm/mobilenetv3_small_100.lamb_in1k", "76b303ec28c466e9df37f4745dfb7aef20ab87ae"
    ),
    "efficientnet": Backbone("hf://timm/efficientnet_b0.ra_in1k", "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a"),
    "resnet18": Backbone("hf://timm/resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807"),
    "resnet50": Backbone("hf://timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
    "vgg16": Backbone("hf://timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"),
    "dinov2-small": _dinov2("hf://facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "dinov2-base": _dinov2("hf://facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415"),
    "siglip": _siglip("hf://google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"),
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
    source = name.removeprefix("keras-hub:")
    if source.startswith("hf://") and source.count("/") == 3:
        source, _, revision = source.partition("@")
        return Backbone(source, revision)
    if name.startswith("keras-hub:") and not source.startswith("hf://"):
        return Backbone(source)
    names = [*BACKBONES, *SCRATCH, *ORIGINALS]
    guess = "".join(f" Did you mean {close!r}?" for close in difflib.get_close_matches(name.lower(), names, 1))
    raise UserError(
        f"model.network: there is no network named {name!r}.{guess} "
        f"Use one of {', '.join(names)}, or hf://ORG/NAME, or keras-hub:PRESET."
    )
