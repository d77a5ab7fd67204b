"""picmill as a guest in another program, and its few uses of what libraries do not promise to keep."""

import json
import os
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from types import ModuleType

import keras
import numpy as np
import pytest
import tensorflow as tf
from huggingface_hub import constants
from huggingface_hub.utils import _headers, build_hf_headers

from picmill.models import catalog
from picmill.models.backbones import conversion, weights
from picmill.models.backbones.building import frozen_backbone
from picmill.models.runtime import devices
from picmill.models.runtime.frameworks import start_openvino
from tests.models.hub import imitated_hub, transformer

ROOT = Path(__file__).parents[2]
HOST = """
import importlib, json, os, pathlib, pkgutil, random, sys
import numpy

# Libraries set these for their own safety, and read them at any later time.
GUARDS = {"KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK", "TPU_SKIP_MDS_QUERY", "HDF5_PLUGIN_PATH"}

def state():
    seeds = {"random": random.getstate(), "numpy": numpy.random.get_state()[1].tolist() + [numpy.random.get_state()[2]]}
    return {**os.environ, **seeds, "telemetry": sys.modules.get("openvino_telemetry", "not imported")}

before, changed, folder = state(), {}, pathlib.Path(sys.argv[1])

def note(step):
    now = state()
    changed[step] = sorted(name for name in {*now, *before} - GUARDS if now.get(name) != before.get(name))

import picmill.models
from picmill.core.host import working
from picmill.models.examples import Assignment
from picmill.models.predictor import Predictor
from picmill.models.training import train
from tests.models.drawn import *
note("import")
plans = plan_for(network=f"keras-hub:{folder}/preset", size=32), plan_for(network="small-cnn", epochs=1, size=16)
for plan in plans:
    with working():
        train(Assignment(plan, SHAPES, shapes(12), shapes(3, 1), folder / plan.method, folder / plan.method))
    Predictor(folder / plan.method).predict(shapes(1).pictures)
    note(plan.method)
for module in pkgutil.walk_packages(picmill.models.__path__, "picmill.models."):
    importlib.import_module(module.name)
note("every module")
print(json.dumps(changed))
"""


def with_telemetry_noted(folder, *arguments, **variables):
    """Runs Python with an `openvino_telemetry` that sends nothing, and leaves a file if it is imported."""
    (folder / "openvino_telemetry.py").write_text("open(__file__ + '.imported', 'w').close()\nraise ImportError\n")
    # This process has imported the frameworks itself, and they have set their variables.
    clean = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    variables |= {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)]), "PICMILL_CACHE": str(folder / "cache")}
    done = subprocess.run([sys.executable, *arguments], env=clean | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done, (folder / "openvino_telemetry.py.imported").exists()


@pytest.mark.timeout(600)
@pytest.mark.parametrize("backend", ["tensorflow", pytest.param("jax", marks=pytest.mark.slow)])
def test_training_is_quiet_reports_nothing_and_leaves_the_host_as_it_was(tmp_path, backend):
    """On JAX the backbone is converted in another process."""
    import keras_hub

    keras_hub.models.VGGBackbone([1], [2], image_shape=(32, 32, 3)).save_to_preset(str(tmp_path / "preset"))
    keras_hub.layers.VGGImageConverter(scale=1 / 255).save_to_preset(str(tmp_path / "preset"))
    done, reported = with_telemetry_noted(tmp_path, "-c", HOST, tmp_path, KERAS_BACKEND=backend)
    assert json.loads(done.stdout) == {"import": [], "frozen": [], "scratch": [], "every module": []}
    assert done.stderr == ""
    assert not reported


def test_openvino_still_reports_through_the_package_that_is_hidden_from_it(tmp_path):
    assert with_telemetry_noted(tmp_path, "-c", "import openvino")[1]


def test_a_host_that_has_openvinos_telemetry_converts_in_another_process(monkeypatch):
    calls = []
    monkeypatch.setitem(sys.modules, "openvino_telemetry", ModuleType("openvino_telemetry"))
    monkeypatch.setattr(conversion, "in_tensorflow_process", lambda *arguments: calls.append(arguments))
    conversion.convert(Path("a.keras"), Path("b.xml"))
    assert calls == [(conversion.__name__, "a.keras", "b.xml")]


def test_the_hub_is_not_told_what_is_installed(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(_headers, "detect_agent", lambda: "telling")
    assert "telling" in build_hf_headers(token=False)["user-agent"]
    with imitated_hub(monkeypatch, tmp_path) as hub:
        hub.push(transformer("vit"))
        weights.ensure_fetched("hf://someone/tiny")
    assert hub.log
    assert "telling" not in str(hub.log)


def test_openvino_gets_the_plain_spellings_and_fuses_them(monkeypatch, tmp_path):
    with imitated_hub(monkeypatch, tmp_path) as hub:
        hub.push(transformer("dinov2", 2), catalog.BACKBONES["dinov2-small"].revision)
        frozen_backbone("dinov2-small", 42).save(tmp_path / "tiny.keras")
    used = set()

    def noted(name, plain, *arguments, **options):
        used.add(name)
        return plain(*arguments, **options)

    plain = {name: partial(noted, name, function) for name, function in conversion._PLAIN.items()}
    monkeypatch.setattr(conversion, "_PLAIN", plain)
    conversion.convert(tmp_path / "tiny.keras", tmp_path / "model.xml")
    assert used == plain.keys()
    kinds = Counter(op.get_type_name() for op in start_openvino().Core().read_model(tmp_path / "model.xml").get_ops())
    assert (kinds["MVN"], kinds["ScaledDotProductAttention"], kinds["Gelu"]) == (5, 2, 2)


def test_a_grouped_convolution_inside_a_block_runs_as_a_depthwise_one():
    class Block(keras.Layer):
        def __init__(self):
            super().__init__()
            self.inner = keras.layers.Conv2D(4, 3, strides=2, padding="same", groups=4)

        def build(self, shape):
            self.inner.build(shape)

        def call(self, x):
            return self.inner(x)

    model = keras.Sequential([keras.Input((6, 6, 4)), Block()])
    pixels = np.random.default_rng(0).random((1, 6, 6, 4), np.float32)
    grouped = np.asarray(model(pixels))
    traced = tf.function(devices.with_depthwise(model), autograph=False).get_concrete_function(tf.constant(pixels))
    assert "DepthwiseConv2dNative" in {operation.type for operation in traced.graph.get_operations()}
    assert np.asarray(traced(pixels)) == pytest.approx(grouped, abs=1e-5)
