"""Pretrained networks as Keras layers, from RGB pixels (0 to 255) to a vector of features."""

import contextlib
import io
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers
from PIL import Image
from safetensors import safe_open

from picmill.errors import UserError
from picmill.models import catalog, vit, weights
from picmill.models.devices import with_depthwise

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_SYMMETRIC = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)


def frozen_backbone(network: str, size: int) -> keras.Model:
    pixels = keras.Input((size, size, 3))
    return keras.Model(pixels, features_of(pixels, network, frozen=True), name="backbone")


def features_of(pixels: Any, network: str, frozen: bool) -> Any:
    whole = catalog.backbone(network)
    if whole.parts:
        found = []
        for name in whole.parts:
            part = catalog.backbone(name)
            unit = part.patch or 1
            size = round(part.size * pixels.shape[1] / whole.size / unit) * unit
            found.append(features_of(_reduced(pixels, size), name, frozen))
        return layers.Concatenate()(found)
    if whole.patch:
        build, statistics = (vit.siglip, _SYMMETRIC) if network == "siglip" else (vit.dinov2, _IMAGENET)
        with safe_open(weights.fetch(network, "model.safetensors"), "numpy") as file:
            return build(_normalised(pixels, *statistics), file.get_tensor, frozen)
    pooled = hub_features(pixels, network)
    if len(pooled.shape) > 2:
        pooled = (layers.GlobalAveragePooling2D if len(pooled.shape) == 4 else layers.GlobalAveragePooling1D)()(pooled)
    if frozen and network.startswith("mobilenetv3"):
        return layers.Concatenate()([pooled, _mobilenet_last_layer(pooled, network)])
    return pooled


def _reduced(pixels: Any, size: int) -> Any:
    """An antialiased resize as two matrix products, which every export format has."""
    old = pixels.shape[1]
    if size == old:
        return pixels
    matrix = np.asarray(Image.fromarray(np.eye(old, dtype=np.float32)).resize((size, old), Image.Resampling.BILINEAR))
    for order in ((3, 1, 2), (1, 3, 2)):
        layer = layers.Dense(size, use_bias=False, trainable=False)
        pixels = layer(layers.Permute(order)(pixels))
        layer.set_weights([matrix])
    return layers.Permute((3, 2, 1))(pixels)


def _mobilenet_last_layer(pooled: Any, network: str) -> Any:
    """keras-hub leaves out the layer after the pooling, which costs next to nothing and adds to accuracy."""
    with safe_open(weights.fetch(network, "model.safetensors"), "numpy") as file:
        kernel, bias = file.get_tensor("conv_head.weight")[:, :, 0, 0].T, file.get_tensor("conv_head.bias")
    layer = layers.Dense(len(bias), "hard_swish")
    outputs = layer(pooled)
    layer.set_weights([kernel, bias])
    return outputs


def hub_features(pixels: Any, network: str) -> Any:
    """A keras-hub backbone's own output, which is usually a map of features."""
    import keras_hub

    source = catalog.backbone(network).source
    # keras-hub prints a line for each weight that it converts.
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        if network in catalog.BACKBONES:
            # Given a Hub name, keras-hub asks the Hub about each file on each load, and waits when it is offline.
            for file in ("config.json", "model.safetensors"):
                Path(folder, file).symlink_to(weights.fetch(network, file))
            source = folder
        elif "/" not in source and source not in keras_hub.models.Backbone.presets:
            raise UserError(f"model.network: keras-hub has no preset named {source!r}. See keras.io/keras_hub.")
        try:
            backbone = keras_hub.models.Backbone.from_preset(source, image_shape=tuple(pixels.shape[1:]))
            normalised = _hub_normalised(pixels, network, source)
        except (ValueError, TypeError, KeyError) as error:
            reason = str(error).strip().splitlines()[0][:200]
            raise UserError(f"model.network: keras-hub cannot load {network} as an image backbone: {reason}") from None
        except OSError as error:
            raise weights.unavailable(network, error) from error
    with_depthwise(backbone)
    if len(backbone.inputs) != 1 or len(backbone.outputs) != 1:
        raise UserError(f"model.network: {network} does not take one picture and give its features. Choose another.")
    return keras.tree.flatten(backbone(keras.tree.pack_sequence_as(backbone.input, [normalised])))[0]


def _hub_normalised(pixels: Any, network: str, source: str) -> Any:
    import keras_hub

    if catalog.backbone(network).source.startswith("hf://"):
        timm = json.loads(weights.fetch(network, "config.json").read_text()).get("pretrained_cfg")
        if timm:
            return _normalised(pixels, timm["mean"], timm["std"])
    try:
        converter = keras_hub.layers.ImageConverter.from_preset(source)
    except (ValueError, FileNotFoundError):
        converter = None
    if converter is None or converter.scale is None:
        return _normalised(pixels, *_IMAGENET)
    return layers.Rescaling(converter.scale, converter.offset or 0.0)(pixels)


def _normalised(pixels: Any, mean: Sequence[float], deviation: Sequence[float]) -> Any:
    offset = [-m / d for m, d in zip(mean, deviation, strict=True)]
    return layers.Rescaling([1 / 255 / d for d in deviation], offset)(pixels)
