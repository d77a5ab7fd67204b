"""Where a backbone's files come from, and what is read from them. With tiny networks on an imitated Hub."""

import json
import re
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

from picmill.core.errors import UserError
from picmill.models import catalog, plan
from picmill.models.backbones import building as backbones
from picmill.models.backbones import weights
from picmill.models.backbones.scaling import scaling_of
from picmill.models.runtime import devices, hardware
from picmill.recipe.model import Model
from picmill.training.versions import model_version
from tests.models.drawn import plan_for
from tests.models.hub import imitated_hub, transformer

NAME = "hf://someone/tiny"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with imitated_hub(monkeypatch, tmp_path) as hub:
        yield hub


def black_and_white(network):
    """What the backbone's first layer makes of black and of white."""
    first = backbones.frozen_backbone(network, 32).layers[1]
    return np.asarray(first(np.float32([[[[0] * 3, [255] * 3]]])))[0, 0]


def test_a_transformers_backbone_gets_its_own_mean_and_deviation(hub):
    hub.push(transformer("vit"))
    assert black_and_white(NAME) == pytest.approx(np.array([[-1] * 3, [1] * 3]), abs=1e-6)


@pytest.mark.parametrize(
    ("files", "black", "white"),
    [
        ({"config": {"architecture": "x", "pretrained_cfg": {"mean": [0.25] * 3, "std": [0.5] * 3}}}, -0.5, 1.5),
        ({"config": {"architecture": "x", "mean": [0] * 3, "std": [1] * 3}}, 0, 1),
        ({"preprocessor_config": {"do_normalize": False, "image_mean": 0.5, "image_std": 0.5}}, 0, 1),
        ({"preprocessor_config": {"do_rescale": False, "image_mean": 100, "image_std": 50}}, -2, 3.1),
        ({"preprocessor_config": {"rescale_factor": 2 / 255, "image_mean": 1, "image_std": 1}}, -1, 1),
    ],
)
def test_each_way_of_stating_the_normalisation_is_read(tmp_path, files, black, white):
    for name, content in ({"config": {"model_type": "vit"}} | files).items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    scale, offset = map(np.array, scaling_of(NAME, str(tmp_path)))
    assert [*offset, *(255 * scale + offset)] == pytest.approx([black] * 3 + [white] * 3)


def test_a_keras_preset_that_only_shifts_its_pixels_is_not_rescaled(hub, tmp_path):
    import keras_hub

    folder = tmp_path / "preset"
    keras_hub.models.VGGBackbone([1], [2], image_shape=(32, 32, 3)).save_to_preset(str(folder))
    with pytest.raises(UserError, match="does not say in image_converter.json"):
        black_and_white(f"keras-hub:{folder}")
    keras_hub.layers.VGGImageConverter(offset=[-1, -2, -3]).save_to_preset(str(folder))
    hub.push({file.name: file.read_bytes() for file in folder.iterdir()})
    for network in (f"keras-hub:{folder}", NAME):
        assert black_and_white(network).tolist() == [[-1, -2, -3], [254, 253, 252]]


def test_a_backbone_that_states_no_normalisation_is_refused(hub):
    hub.push({name: file for name, file in transformer("vit").items() if name != "preprocessor_config.json"})
    with pytest.raises(UserError, match="does not say in preprocessor_config.json"):
        black_and_white(NAME)


def test_the_catalogue_is_pinned_and_a_later_commit_is_not_taken(hub):
    assert all(re.fullmatch("[0-9a-f]{40}", one.revision) for one in catalog.BACKBONES.values() if not one.parts)
    pinned = transformer("dinov2")
    hub.push(pinned, catalog.BACKBONES["dinov2-small"].revision)
    hub.push(transformer("dinov2", seed=1))
    assert weights.fetch("dinov2-small", "model.safetensors").read_bytes() == pinned["model.safetensors"]


def test_all_files_come_from_the_commit_that_was_planned(hub, tmp_path, monkeypatch):
    first = transformer("vit")
    commit = hub.push(first)
    planned = plan_for(network=NAME, size=32)
    hub.push(transformer("vit", seed=1))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "another machine"))
    later = plan_for(network=NAME, size=32)
    assert (weights.snapshot(planned.pinned_network) / "model.safetensors").read_bytes() == first["model.safetensors"]
    assert later.features_key != planned.features_key
    assert plan_for(network=f"{NAME}@{commit}", size=32).features_key == planned.features_key


def test_weights_in_shards_are_fetched_and_then_need_no_hub(hub):
    files = transformer("vit")
    shard = files.pop("model.safetensors")
    index = {"weight_map": dict.fromkeys(safetensors.numpy.load(shard), "part-1.safetensors")}
    hub.push(files | {"part-1.safetensors": shard, "model.safetensors.index.json": index})
    weights.ensure_fetched(NAME)
    hub.log.clear()
    assert backbones.frozen_backbone(NAME, 32).output_shape == (None, 8)
    assert not hub.log


def test_a_missing_revision_or_missing_weights_are_the_users_mistake(hub):
    hub.push({"config.json": {"model_type": "vit"}})
    with pytest.raises(UserError, match="Check its name and revision"):
        plan_for(network=f"{NAME}@nonesuch")
    with pytest.raises(UserError, match="has no model.safetensors"):
        weights.ensure_fetched(NAME)


@pytest.mark.parametrize("depth", [2, 13])
def test_a_transformer_is_as_deep_as_its_config_says(hub, depth):
    hub.push(transformer("dinov2", depth), catalog.BACKBONES["dinov2-small"].revision)
    layers = backbones.frozen_backbone("dinov2-small", 42).layers
    assert [layer.num_heads for layer in layers if isinstance(layer, keras.layers.MultiHeadAttention)] == [2] * depth


@pytest.mark.parametrize("name", ["_TRAINING_VERSION", "_FEATURES_VERSION"])
def test_a_change_to_the_code_gives_a_new_model_version(monkeypatch, name):
    dataset = SimpleNamespace(version="1", glyphs=None)
    before = model_version(dataset, Model())
    monkeypatch.setattr(plan, name, getattr(plan, name) + 1)
    assert model_version(dataset, Model()) != before


def test_a_plan_stored_without_a_commit_is_read_and_shares_no_features_with_its_time():
    stored = plan.Plan(version=3, task="classify", method="frozen", network="dinov2-small", size=154)
    assert stored.pinned_network == "dinov2-small"
    assert stored.features_key != "dinov2-small-154-v2"


def test_tf32_is_off_until_the_last_exact_run_ends(monkeypatch):
    monkeypatch.setattr(hardware, "gpus", lambda: 1)
    enabled = tf.config.experimental.tensor_float_32_execution_enabled
    first, second = devices._full_float32(), devices._full_float32()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert not enabled()
    second.__exit__(ValueError, ValueError(), None)
    assert enabled()
