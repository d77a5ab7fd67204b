"""With the real pretrained networks, at a small size."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from picmill.core.errors import UserError
from picmill.images import arrays as pictures
from picmill.models.backbones import decoders, features
from picmill.models.examples import Assignment
from picmill.models.export.checked import export_model
from picmill.models.predictor import Predictor
from picmill.models.runtime import hardware
from picmill.models.training import train
from tests.models.drawn import SHAPES, plan_for, shapes

PLANS = {"dinov2": plan_for(size=42), "mobilenet": plan_for(preset="fast", size=64)}
TEST = shapes(12, seed=2, size=(96, 70))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folders = {}
    for name, plan in PLANS.items():
        folder = folders[name] = tmp_path_factory.mktemp(name)
        train(Assignment(plan, SHAPES, shapes(24, size=(96, 70)), shapes(6, 1, (96, 70)), folder, folder))
    return folders


def run(program, *arguments, **variables):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


@pytest.mark.parametrize("name", PLANS)
def test_a_frozen_model_learns_and_stored_features_give_the_same_answers(trained, name):
    predictor = Predictor(trained[name])
    probabilities = predictor.predict(TEST.pictures).probabilities
    assert (probabilities.argmax(axis=1) == TEST.labels).all()
    stored = features.extractor(PLANS[name]).embed(TEST.pictures, exact=True)
    assert predictor.predict(TEST.pictures, stored).probabilities == pytest.approx(probabilities, abs=1e-6)


def test_exact_features_do_not_depend_on_the_batch_or_the_thread():
    embed = partial(features.extractor(PLANS["dinov2"]).embed, exact=True)
    with ThreadPoolExecutor(3) as pool:
        singly = np.concatenate(list(pool.map(embed, [[picture] for picture in TEST.pictures])))
    assert singly == pytest.approx(embed(TEST.pictures), abs=1e-4)


def test_bfloat16_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("PICMILL_BFLOAT16", "0")
    unresized = shapes(4, size=(42, 42)).pictures
    extractor = features.extractor(PLANS["dinov2"])
    assert not hardware.bfloat16()
    assert extractor.embed(unresized, exact=False) == pytest.approx(extractor.embed(unresized, exact=True), abs=1e-5)


def test_the_gpus_path_gives_the_same_features(monkeypatch):
    extractor = features.extractor(PLANS["dinov2"])
    monkeypatch.setattr(features, "_GPU_BATCH", 5)
    monkeypatch.setattr(extractor, "_on_gpu", {})
    in_keras = extractor._embed_on_gpu(TEST.pictures, partial(pictures.exact_square, size=42), exact=True)
    assert in_keras == pytest.approx(extractor.embed(TEST.pictures, exact=True), abs=1e-3)


def test_batches_from_processes_keep_their_order():
    many, read = shapes(150).pictures, partial(pictures.square, size=16)
    batches = [batch.copy() for batch in decoders.batches_from_processes(many, read, 7)]
    assert np.array_equal(np.concatenate(batches), [read(picture) for picture in many])


def test_predicting_imports_no_keras_and_opens_no_connection(trained, tmp_path):
    (tmp_path / "picture").write_bytes(TEST.pictures[1])
    program = """
import pathlib, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and event != "socket.__new__" and print(event))
from picmill.models.predictor import Predictor
outputs = Predictor(pathlib.Path(sys.argv[1])).predict([pathlib.Path(sys.argv[2]).read_bytes()])
print(outputs.probabilities.argmax(), *[name for name in ("keras", "tensorflow", "openvino_telemetry") if sys.modules.get(name)])
"""  # noqa: E501
    done = run(program, trained["dinov2"], tmp_path / "picture")
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_a_models_folder_is_enough_on_another_machine(trained, tmp_path, monkeypatch):
    expected = Predictor(trained["dinov2"]).predict(TEST.pictures).probabilities
    shutil.copytree(trained["dinov2"], tmp_path / "model")
    monkeypatch.setenv("PICMILL_CACHE", str(tmp_path / "cache"))
    assert Predictor(tmp_path / "model").predict(TEST.pictures).probabilities == pytest.approx(expected, abs=1e-5)
    assert not (tmp_path / "cache" / "backbones").exists()


def test_an_unavailable_backbone_is_one_message_before_keras_starts(tmp_path):
    program = """
import sys
from picmill.core.errors import RunError
from picmill.models.backbones.features import extractor
from picmill.models.plan import Plan
try:
    extractor(Plan(task="classify", method="frozen", network="dinov2-small", size=154))
except RunError as error:
    print(error, "keras" in sys.modules)
"""
    done = run(program, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path), PICMILL_CACHE=str(tmp_path))
    assert "dinov2-small is not in the cache" in done.stdout
    assert done.stdout.endswith("False\n")
    assert not done.stderr


def test_an_unknown_keras_hub_preset_is_the_users_mistake():
    with pytest.raises(UserError, match="no preset named 'nonesuch'"):
        features.extractor(plan_for(network="keras-hub:nonesuch"))


def test_a_keras_export_stands_alone(trained, tmp_path):
    assert export_model(trained["dinov2"], tmp_path / "model.keras", TEST.pictures) < 1e-4
    (tmp_path / "picture").write_bytes(TEST.pictures[0])
    program = """
import json, sys, zipfile
sys.modules["picmill"] = sys.modules["keras_hub"] = None
import keras, numpy, PIL.Image
classes = json.loads(zipfile.ZipFile(sys.argv[1]).read("picmill.json"))["classes"]
probabilities = keras.saving.load_model(sys.argv[1])(numpy.asarray(PIL.Image.open(sys.argv[2]))[None])[0]
print(json.dumps(dict(zip(classes, numpy.asarray(probabilities).tolist()))))
"""
    found = json.loads(run(program, tmp_path / "model.keras", tmp_path / "picture").stdout)
    expected = Predictor(trained["dinov2"]).predict(TEST.pictures[:1]).probabilities[0]
    assert found == pytest.approx(dict(zip(SHAPES, expected, strict=True)), abs=1e-4)


@pytest.mark.parametrize("name", PLANS)
def test_onnx_has_the_operations_of_both_backbones(trained, tmp_path, name):
    from picmill.models.export import formats

    predictor = Predictor(trained[name])
    outputs = formats.write(trained[name], tmp_path / "model.onnx")(
        np.stack([*map(predictor.target.read_exactly, TEST.pictures)])
    )
    assert outputs == pytest.approx(predictor.predict(TEST.pictures).probabilities, abs=1e-4)
