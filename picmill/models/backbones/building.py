"""Pretrained networks as Keras layers, from RGB pixels (0 to 255) to a vector of features."""

import contextlib
import io
import json
import pkgutil
from typing import Any

import keras
import numpy as np
from keras import layers
from PIL import Image
from safetensors import safe_open

from picmill.core.errors import UserError
from picmill.models import catalog
from picmill.models.backbones import vit, weights
from picmill.models.backbones.scaling import scaling_of, standardising
from picmill.models.runtime.devices import with_depthwise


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
    if whole.builder:
        build = pkgutil.resolve_name(f"{__package__}.{whole.builder}")
        normalised = layers.Rescaling(*standardising(*whole.normalisation))(pixels)
        config = json.loads(weights.fetch(network, weights.CONFIG).read_bytes())
        with safe_open(weights.fetch(network, weights.SAFETENSORS), "numpy") as file:
            return build(normalised, file.get_tensor, config, frozen)
    pooled = hub_features(pixels, network)
    if len(pooled.shape) > 2:
        pooled = (layers.GlobalAveragePooling2D if len(pooled.shape) == 4 else layers.GlobalAveragePooling1D)()(pooled)
    if frozen and whole.conv_head:
        with safe_open(weights.fetch(network, weights.SAFETENSORS), "numpy") as file:
            kernel, bias = file.get_tensor("conv_head.weight")[:, :, 0, 0].T, file.get_tensor("conv_head.bias")
        return layers.Concatenate()([pooled, vit.filled(layers.Dense(len(bias), "hard_swish"), [kernel, bias], pooled)])
    return pooled


def _reduced(pixels: Any, size: int) -> Any:
    """An antialiased resize as two matrix products, which every export format has."""
    old = pixels.shape[1]
    if size == old:
        return pixels
    matrix = np.asarray(Image.fromarray(np.eye(old, dtype=np.float32)).resize((size, old), Image.Resampling.BILINEAR))
    for order in ((3, 1, 2), (1, 3, 2)):
        layer = layers.Dense(size, use_bias=False, trainable=False)
        pixels = vit.filled(layer, [matrix], layers.Permute(order)(pixels))
    return layers.Permute((3, 2, 1))(pixels)


def hub_features(pixels: Any, network: str) -> Any:
    """A keras-hub backbone's own output, which is usually a map of features."""
    import keras_hub

    source = catalog.backbone(network).source
    if catalog.backbone(network).repository:
        # Given a Hub name, keras-hub takes each file from the newest commit, and waits when it is offline.
        source = str(weights.snapshot(network))
    elif "/" not in source and source not in keras_hub.models.Backbone.presets:
        raise UserError(f"model.network: keras-hub has no preset named {source!r}. See keras.io/keras_hub.")
    # keras-hub prints a line for each weight that it converts.
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            backbone = keras_hub.models.Backbone.from_preset(source, image_shape=tuple(pixels.shape[1:]))
            normalised = layers.Rescaling(*scaling_of(network, source))(pixels)
        except (ValueError, TypeError, KeyError) as error:
            reason = str(error).strip().splitlines()[0][:200]
            raise UserError(f"model.network: keras-hub cannot load {network} as an image backbone: {reason}") from None
        except OSError as error:
            raise weights.unavailable(network, error) from error
    with_depthwise(backbone)
    if len(backbone.inputs) != 1 or len(backbone.outputs) != 1:
        raise UserError(f"model.network: {network} does not take one picture and give its features. Choose another.")
    return keras.tree.flatten(backbone(keras.tree.pack_sequence_as(backbone.input, [normalised])))[0]
