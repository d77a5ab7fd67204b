"""How a pretrained network wants its pixels, as its own files state it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from picmill.core.errors import UserError


class Scaling(NamedTuple):
    """For each channel, from 0 to 255: pixel * scale + offset."""

    scale: list[float]
    offset: list[float]


def standardising(mean: float | Sequence[float], deviation: float | Sequence[float], unit: float = 1 / 255) -> Scaling:
    means, deviations = _channels(mean), _channels(deviation)
    return Scaling([unit / d for d in deviations], [-m / d for m, d in zip(means, deviations, strict=True)])


def scaling_of(network: str, preset: str) -> Scaling:
    """`preset` is a folder, or a name that keras-hub knows. A guess would spoil the features without a sign."""
    config = _json(Path(preset, "config.json"))
    if not config or "registered_name" in config:
        found, place = _from_keras(preset), "image_converter.json"
    elif "model_type" in config:
        found, place = _from_transformers(_json(Path(preset, "preprocessor_config.json"))), "preprocessor_config.json"
    else:
        found, place = _from_timm(config.get("pretrained_cfg", config)), "config.json"
    if found is None:
        raise UserError(
            f"model.network: {network} does not say in {place} how its pixels are normalised. "
            "Choose another network, or add that to a copy of its files and name it as keras-hub:/FOLDER."
        )
    return found


def _from_timm(config: dict[str, Any]) -> Scaling | None:
    return standardising(config["mean"], config["std"]) if {"mean", "std"} <= config.keys() else None


def _from_transformers(config: dict[str, Any]) -> Scaling | None:
    unit = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    if not config.get("do_normalize", True):
        return standardising(0, 1, unit)
    mean, deviation = config.get("image_mean"), config.get("image_std")
    return None if mean is None or deviation is None else standardising(mean, deviation, unit)


def _from_keras(preset: str) -> Scaling | None:
    import keras_hub

    try:
        converter = keras_hub.layers.ImageConverter.from_preset(preset)
    except (ValueError, FileNotFoundError):
        return None
    scale, offset = converter.scale, converter.offset
    return Scaling(_channels(1 if scale is None else scale), _channels(0 if offset is None else offset))


def _channels(values: float | Sequence[float]) -> list[float]:
    return np.broadcast_to(np.asarray(values, float), 3).tolist()


def _json(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.is_file() else {}
