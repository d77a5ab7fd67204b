"""What every kind of target in the table must do."""

import io
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from PIL import Image

from picmill.evaluation.scores import Scores
from picmill.models.examples import Assignment, Examples
from picmill.models.export import formats
from picmill.models.predictor import Predictor
from picmill.models.training import train
from picmill.recipe import model as section
from picmill.targets.registry import TARGETS
from tests.models.drawn import encoded, plan_for, scan, whole

COMMON = ("source", "label", "probabilities", "unfamiliar")
DIGITS = ["1", "4", "8"]


def written(count, seed):
    labels, turns = np.arange(count) % 3, np.random.default_rng(seed).uniform(-15, 15, count)
    images = [scan(DIGITS[label], (60, 60), (15, 5), 40) for label in labels]
    pictures = [encoded(image.rotate(turn, fillcolor=235)) for image, turn in zip(images, turns, strict=True)]
    return Examples(pictures, labels, np.arange(count))


NEW = written(6, 2)


@pytest.fixture(scope="module", params=TARGETS)
def folder(request, tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp(request.param), {"task": request.param}
    plan = plan_for(method="scratch", epochs=6, batch=8, augment={}, **settings)
    references = TARGETS[request.param].references_for(section.Model(**settings), DIGITS)
    assignment = Assignment(plan, DIGITS, written(120, 0), written(12, 1), folder, folder / "work")
    train(replace(assignment, references=references))
    return folder


def test_the_recipe_offers_each_target():
    assert set(get_args(section.Task)) == set(TARGETS)


def test_it_is_learnt_and_answers_with_a_line_for_each_source(folder, tmp_path):
    bad, *lines = whole(folder).predict([b"no picture", *NEW.pictures], output=tmp_path)
    assert bad["error"].startswith("not_image")
    assert [line["label"] for line in lines] == [DIGITS[label] for label in NEW.labels]
    assert all(sum(line["probabilities"].values()) == pytest.approx(1, abs=1e-4) for line in lines)
    files = [value for line in lines for key, value in line.items() if key not in COMMON]
    assert len(set(files)) == len(files) and set(files) <= set(map(str, tmp_path.iterdir()))


def test_its_metrics_are_worded_and_favour_the_truth(folder):
    predictor = Predictor(folder)
    outputs, target = predictor.predict(NEW.pictures), predictor.target
    right, wrong = (target.metrics(outputs, labels) for labels in (NEW.labels, np.roll(NEW.labels, 1)))
    assert right.keys() == target.figures.keys() <= Scores.model_fields.keys()
    assert all(0 < right[error] < wrong[error] / 4 for error in right)
    sheet = target.sheet(NEW.pictures, outputs.exported)
    assert sheet is None or Image.open(io.BytesIO(sheet)).width > 100


def test_an_export_gives_its_outputs(folder, tmp_path):
    predictor = Predictor(folder)
    run = formats.write(folder, tmp_path / "model.keras")
    found = run(np.stack([*map(predictor.target.read_exactly, NEW.pictures)]))
    assert np.asarray(found) == pytest.approx(predictor.predict(NEW.pictures).exported, abs=1e-4)
