import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from picmill.core.errors import RunError, UserError
from picmill.models import catalog
from picmill.models.examples import Assignment
from picmill.models.export import checked as export
from picmill.models.export import formats
from picmill.models.networks import feeding, fitting
from picmill.models.networks.architectures import build_network
from picmill.models.networks.augment import Augmented, blend_labels, draw_changes
from picmill.models.predictor import Predictor
from picmill.models.training import refit, train
from picmill.recipe.model import Augment
from tests.models.drawn import SHAPES, nothing, plan_for, shapes

SMALL = plan_for(network="small-cnn", epochs=4, batch=8)
PLAIN = {"network": "original-contest", "size": 16, "learning_rate": 1e-3, "batch": 12}
TRAIN, VAL = shapes(96), shapes(15, seed=1)


def fit(plan, folder, val=VAL, checkpointed=lambda: None):
    return train(Assignment(plan, SHAPES, TRAIN, val, folder / "model", folder / "work", checkpointed))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    return folder, fit(SMALL, folder)


def test_a_network_learns_and_predicts_what_it_was_scored_on(small):
    folder, trained = small
    probabilities = Predictor(folder / "model").predict(VAL.pictures).probabilities
    assert (probabilities.argmax(axis=1) == VAL.labels).all()
    assert probabilities == pytest.approx(trained.val_outputs, abs=0.02)
    assert {"epoch", "loss", "accuracy", "val_loss", "val_accuracy"} <= trained.history[0].keys()


def test_tensorboard_can_read_the_logs(small):
    logs = EventAccumulator(str(small[0] / "work" / "logs")).Reload()
    assert [event.step for event in logs.Tensors("val_loss")] == [1, 2, 3, 4]


def test_an_interrupted_training_resumes_and_ends_the_same(small, tmp_path):
    calls = []

    def killed_after_two():
        calls.append(None)
        if len(calls) == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fit(SMALL, tmp_path, checkpointed=killed_after_two)
    resumed = fit(SMALL, tmp_path, checkpointed=killed_after_two)
    assert len(calls) == 4
    assert "Training resumed after epoch 2." in resumed.notes
    assert resumed.val_outputs == pytest.approx(small[1].val_outputs, abs=1e-4)


def test_training_stops_early_keeps_the_best_weights_and_refit_repeats_them(tmp_path, monkeypatch):
    losses, weights = iter([0.9, 0.5, 0.6, 0.7]), []
    epoch = fitting._Run._epoch

    def scripted(run, *arguments):
        row = epoch(run, *arguments)
        weights.append(run.network.get_weights()[0])
        return row | {"val_loss": next(losses)}

    plan = plan_for(**PLAIN, epochs=9, patience=2)
    with monkeypatch.context() as patch:
        patch.setattr(fitting._Run, "_epoch", scripted)
        trained = fit(plan, tmp_path)
    assert [row.get("kept", 0) for row in trained.history] == [0, 1, 0, 0]
    assert np.array_equal(formats.keras.saving.load_model(tmp_path / "model/model.keras").get_weights()[0], weights[1])
    again = refit(Assignment(plan, SHAPES, TRAIN, nothing(), tmp_path / "all", tmp_path / "work"), trained.history)
    assert len(again.history) == 2
    assert again.history[-1]["temperature"] == trained.history[1]["temperature"]


def test_a_time_limit_returns_a_model_even_with_no_validation_data_or_a_damaged_checkpoint(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "checkpoint.npz").write_bytes(b"PK\x03\x04 cut short")
    trained = fit(plan_for(**PLAIN, epochs=50, time_limit=0.001), tmp_path, nothing())
    assert len(trained.history) == 1
    assert "time limit" in trained.notes[0]
    assert Predictor(tmp_path / "model").predict(VAL.pictures).probabilities.shape == (15, 3)


def test_fine_tuning_moves_the_backbone(tmp_path):
    plan = plan_for(network="resnet18", method="finetune", size=32, epochs=2, batch=16)
    trained = fit(plan, tmp_path)
    before = build_network(plan, 3).get_weights()[0]
    after = formats.keras.saving.load_model(tmp_path / "model/model.keras").get_weights()[0]
    assert 0 < np.abs(after - before).max() < 0.01
    assert trained.history[-1]["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("original-contest", 4_252_099),
        ("original-handwriting", 4_016_288),
        ("original-ages", 9_680_067),
        ("original-car-damage", 7_431_171),
    ],
)
def test_the_original_networks_have_their_published_shapes(name, weights):
    glyphs = name == "original-handwriting"
    plan = plan_for(network=name, task="glyphs" if glyphs else "classify")
    assert plan.size == catalog.ORIGINALS[name]["size"]
    assert build_network(plan, 3, np.zeros((3, 28, 28))).count_params() == weights


def test_the_same_code_trains_on_jax_over_two_devices(tmp_path):
    program = """
import pathlib, sys
from picmill.models.runtime import devices
from picmill.models.examples import Assignment
from picmill.models.training import train
from tests.models.drawn import *
devices.all_gpus = lambda: ["cpu:0", "cpu:1"]
val, folder = shapes(15, seed=1), pathlib.Path(sys.argv[1])
trained = train(Assignment(plan_for(network="small-cnn", epochs=4, batch=7), SHAPES, shapes(96), val, folder, folder))
print(devices.keras.backend.backend(), (trained.val_outputs.argmax(axis=1) == val.labels).mean())
"""
    variables = {"KERAS_BACKEND": "jax", "JAX_NUM_CPU_DEVICES": "2", "PICMILL_BFLOAT16": "0"}
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path],
        cwd=Path(__file__).parents[2],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "jax 1.0\n", done.stderr
    assert (Predictor(tmp_path).predict(VAL.pictures).probabilities.argmax(axis=1) == VAL.labels).all()


def test_data_larger_than_memory_gives_the_same_batches(monkeypatch):
    kept = feeding.Feed(SMALL, TRAIN.pictures, TRAIN.labels, 3, 1)
    monkeypatch.setattr("picmill.images.arrays._SHARE_OF_FREE_MEMORY", 0)
    streamed = feeding.Feed(SMALL, TRAIN.pictures, TRAIN.labels, 3, 1)
    assert streamed._pixels._kept is None
    for one, other in zip(kept.epoch(1), streamed.epoch(1), strict=True):
        assert np.array_equal(one[0][0], other[0][0])


def test_augmentation_mirrors_and_blends_labels_with_their_pictures():
    random = np.random.default_rng(0)
    pixels = random.integers(0, 256, (16, 8, 8, 3), np.uint8)
    changes = draw_changes(Augment(flip=True), 16, random)
    mirrored = changes[:, 0] < 0
    assert 0 < mirrored.sum() < 16
    expected = np.where(mirrored[:, None, None, None], pixels[:, :, ::-1], pixels)
    assert np.asarray(Augmented(Augment(flip=True))(pixels, changes)) == pytest.approx(expected, abs=0.6)

    labels = np.arange(16) % 2
    flat = np.broadcast_to(labels[:, None, None, None].astype(np.uint8), pixels.shape)
    changes = draw_changes(Augment(mixup=1), 16, random)
    blended = np.asarray(Augmented(Augment(mixup=1))(flat, changes))
    assert blended[:, 0, 0, 0] == pytest.approx(blend_labels(np.eye(2)[labels], changes)[:, 1], abs=1e-6)


@pytest.mark.parametrize("name", ["model.keras", "model.onnx", "model.tflite", "saved"])
def test_each_format_gives_the_models_outputs(small, tmp_path, name):
    predictor = Predictor(small[0] / "model")
    outputs = formats.write(small[0] / "model", tmp_path / name)(predictor.target.read_exactly(VAL.pictures[0])[None])
    assert np.asarray(outputs) == pytest.approx(predictor.predict(VAL.pictures[:1]).probabilities, abs=1e-4)


def test_an_export_that_disagrees_is_not_written(small, tmp_path, monkeypatch):
    def wrong(module, folder, made):
        Path(made).write_bytes(b"")
        np.save(Path(made).with_name("outputs.npy"), np.zeros((8, 3)))

    monkeypatch.setattr(export, "in_tensorflow_process", wrong)
    with pytest.raises(RunError, match="was not written"):
        export.export_model(small[0] / "model", tmp_path / "model.keras", VAL.pictures[:8])
    assert not list(tmp_path.iterdir())


def test_an_export_replaces_no_folder_of_the_users_and_knows_its_formats(small, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="not an earlier export"):
        export.export_model(small[0] / "model", tmp_path, VAL.pictures)
    with pytest.raises(UserError, match="cannot export .pt"):
        export.export_model(small[0] / "model", tmp_path / "model.pt", VAL.pictures)
