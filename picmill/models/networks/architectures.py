"""The networks that are trained. Each takes pixels from 0 to 255, and ends in a layer named `head`."""

from collections.abc import Callable
from typing import Any

import keras
from keras import layers, ops

from picmill.models.card import FEATURES, target_of
from picmill.models.plan import Plan

_GREY = (0.299, 0.587, 0.114)


def build_network(plan: Plan, classes: int, references: Any = None) -> keras.Model:
    pixels = keras.Input((plan.size, plan.size, plan.channels))
    features = _BODIES.get(plan.network, _pretrained)(pixels, plan)
    start = "zeros" if plan.schedule == "cosine" else "glorot_uniform"
    return keras.Model(pixels, target_of(plan, references).head(features, classes, start))


def finished(plan: Plan, network: keras.Model, temperature: float) -> keras.Model:
    """What is saved: RGB at the network's size to the target's answer. Stock layers only."""
    rgb = keras.Input((plan.size, plan.size, 3))
    pixels = rgb
    if plan.channels == 1:
        pixels = ops.sum(layers.Rescaling(list(_GREY))(rgb), axis=-1, keepdims=True)
    views = [pixels]
    if plan.views > 2:
        cut = plan.size // 12
        for top, left in ((0, 0), (0, cut), (cut, 0), (cut, cut), (cut // 2, cut // 2)):
            crop = layers.Cropping2D(((top, cut - top), (left, cut - left)))(pixels)
            views.append(ops.image.resize(crop, (plan.size, plan.size)))
    if plan.views > 1:
        views += [ops.flip(view, axis=2) for view in views]
    features = network.get_layer("head").input
    body, head = keras.Model(network.input, features), keras.Model(features, network.output)
    scores = head(layers.Identity(name=FEATURES)(body(ops.concatenate(views, axis=0) if plan.views > 1 else pixels)))
    if plan.views > 1:
        scores = ops.mean(ops.reshape(scores, (len(views), -1, *scores.shape[1:])), axis=0)
    return keras.Model(rgb, target_of(plan).ending(scores, temperature), name="network")


def for_any_size(network: keras.Model) -> keras.Model:
    size = network.input_shape[1]
    rgb = keras.Input((None, None, 3), name="pictures")
    # Not the Resizing layer: it defaults to training=True, and passes that on to the layers after it.
    return keras.Model(rgb, network(ops.image.resize(rgb, (size, size), antialias=True)), name="picmill")


def _block(x: Any, width: int, pool: bool = False, kernel: int = 3) -> Any:
    """Pools before it normalises, which leaves a quarter of the values to normalise."""
    x = layers.Conv2D(width, kernel, padding="same", use_bias=False)(x)
    if pool:
        x = layers.MaxPooling2D()(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def _small_cnn(pixels: Any, plan: Plan) -> Any:
    x = _block(layers.Rescaling(1 / 64, -2)(pixels), 16 if plan.size < 32 else 32, pool=True)
    for width in (32, 64) if plan.size < 32 else (64, 128, 256):
        x = _block(x, width, pool=True)
        x = x + _block(x, width)
    if plan.size < 32:
        return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(layers.Dense(128)(layers.Flatten()(x))))
    return layers.GlobalAveragePooling2D()(x)


def _wide_cnn(pixels: Any, plan: Plan) -> Any:
    x = _block(layers.Rescaling(1 / 64, -2)(pixels), 64)
    x = _block(_block(x, 64, pool=True), 128)
    for width in (256, 384, 512):
        x = _block(x + _block(_block(x, x.shape[-1]), x.shape[-1]), width, pool=True)
    x = x + _block(_block(x, 512), 512)
    return layers.GlobalAveragePooling2D()(x)


def _pretrained(pixels: Any, plan: Plan) -> Any:
    from picmill.models.backbones.building import features_of

    return features_of(pixels, plan.pinned_network, frozen=False)


def _through(pixels: Any, *steps: keras.layers.Layer) -> Any:
    x = layers.Rescaling(1 / 255)(pixels)
    for step in steps:
        x = step(x)
    return x


def _original_contest(pixels: Any, plan: Plan) -> Any:
    return _through(
        pixels,
        *(layers.Conv2D(32, 5, padding="same", activation="relu"), layers.MaxPooling2D()),
        *(layers.Conv2D(64, 5, padding="same", activation="relu"), layers.MaxPooling2D()),
        *(layers.Flatten(), layers.Dense(1024, "relu"), layers.Dropout(0.5)),
    )


def _original_handwriting(pixels: Any, plan: Plan) -> Any:
    return _through(
        pixels,
        *(layers.Conv2D(16, 5, padding="same", use_bias=False), layers.MaxPooling2D()),
        *(layers.Flatten(), layers.Dense(1024, "relu")),
    )


def _original_ages(pixels: Any, plan: Plan) -> Any:
    blocks = [(layers.Conv2D(width, 3, activation="relu"), layers.MaxPooling2D()) for width in (32, 64, 128, 128)]
    return _through(
        pixels,
        *(layer for block in blocks for layer in block),
        *(layers.Flatten(), layers.Dense(512, "relu"), layers.Dropout(0.5)),
    )


def _original_car_damage(pixels: Any, plan: Plan) -> Any:
    return _through(
        pixels,
        *(layers.Conv2D(32, 3, padding="same", activation="relu"), layers.MaxPooling2D(), layers.Dropout(0.25)),
        layers.Conv2D(64, 3, padding="same", activation="relu"),
        *(layers.Conv2D(64, 3), layers.MaxPooling2D(), layers.Dropout(0.25)),
        *(layers.Flatten(), layers.Dense(512, "relu"), layers.Dropout(0.5)),
    )


def _original_expressions(pixels: Any, plan: Plan) -> Any:
    from picmill.models.backbones.building import hub_features

    return layers.GlobalMaxPooling2D()(hub_features(pixels, "vgg16"))


_BODIES: dict[str, Callable[[Any, Plan], Any]] = {
    "small-cnn": _small_cnn,
    "wide-cnn": _wide_cnn,
    "original-contest": _original_contest,
    "original-handwriting": _original_handwriting,
    "original-ages": _original_ages,
    "original-car-damage": _original_car_damage,
    "original-expressions": _original_expressions,
}
