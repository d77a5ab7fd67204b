import numpy as np
import pytest

from picmill.core.errors import UserError
from picmill.models.examples import Assignment, Examples
from picmill.models.heads import linear as head
from picmill.models.heads.ridge import Ridge
from picmill.models.predictor import Predictor
from picmill.models.training import refit, train
from picmill.targets import calibration
from tests.models.drawn import nothing, plan_for


@pytest.fixture(autouse=True)
def _no_backbone(monkeypatch):
    """These tests bring their own features."""
    monkeypatch.setattr(head, "place_backbone", lambda plan, folder: "0" * 64)


def clouds(labels, apart=1.0, seed=0, width=20):
    centres = np.random.default_rng(99).normal(size=(8, width)) * apart
    features = centres[labels] + np.random.default_rng(seed).normal(size=(len(labels), width))
    return Examples([], labels, np.arange(len(labels)) + 100_000 * seed, features.astype(np.float32))


def fitted(folder, training, val, classes="abc", **settings):
    trained = train(Assignment(plan_for(**settings), list(classes), training, val, folder, folder / "work"))
    return trained, lambda examples: Predictor(folder).predict([], examples.features).probabilities


@pytest.mark.parametrize("width", [6, 60])
def test_held_out_scores_equal_those_of_a_fit_without_the_group(width):
    data, strength = clouds(np.arange(40) % 3, width=width), 0.5
    groups = np.array([0] * 10 + [1] * 2 + list(range(2, 30)))
    ridge = Ridge(data.features, data.labels, 3)
    scores = ridge.held_out(np.arange(40), groups, [strength])[0]
    rows, wanted = ridge._standard(slice(None)), ridge._wanted(slice(None))
    for group in (0, 1, 7):
        rest = groups != group
        centre = rows[rest].mean(axis=0)
        centred = rows[rest] - centre
        kernel = np.linalg.solve(centred.T @ centred + strength * np.eye(width), centred.T @ wanted[rest])
        assert scores[~rest] == pytest.approx((rows[~rest] - centre) @ kernel + wanted[rest].mean(axis=0), abs=1e-3)


def test_probabilities_are_calibrated(tmp_path):
    _, predict = fitted(tmp_path, clouds(np.arange(600) % 3, 0.3), clouds(np.arange(90) % 3, 0.3, 1))
    test = clouds(np.arange(3000) % 3, 0.3, 2)
    probabilities = predict(test)
    accuracy = np.mean(probabilities.argmax(axis=1) == test.labels)
    assert 0.6 < accuracy < 0.95
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


def test_validation_outputs_come_from_a_head_that_did_not_see_them(tmp_path):
    trained, _ = fitted(
        tmp_path, clouds(np.arange(60) % 3, 0.2, width=400), val := clouds(np.arange(90) % 3, 0, 1, 400)
    )
    assert np.mean(trained.val_outputs.argmax(axis=1) == val.labels) < 0.5


def test_recognising_people_does_not_count_as_learning(tmp_path):
    people = np.repeat(np.arange(60), 5)
    random = np.random.default_rng(0)
    features = random.normal(size=(60, 200))[people] + 0.1 * random.normal(size=(300, 200))
    trained, _ = fitted(tmp_path, Examples([], people % 3, people, features), nothing())
    assert max(row["val_accuracy"] for row in trained.history) < 0.55


@pytest.mark.parametrize("labels", [[0, 1], [0, 0, 1, 1, 2, 2], [0] * 30 + [2] * 3])
def test_tiny_data_with_no_validation_split_is_learnt(tmp_path, labels):
    data = clouds(np.array(labels), 3)
    trained, predict = fitted(tmp_path, data, nothing())
    assert trained.val_outputs.shape == (0, 3)
    assert predict(data).argmax(axis=1).tolist() == labels


def test_a_class_of_one_person_can_be_predicted(tmp_path):
    data = clouds(np.arange(60) % 3, 3)
    _, predict = fitted(tmp_path, Examples([], data.labels, data.labels, data.features), nothing())
    assert (predict(data).argmax(axis=1) == data.labels).all()


def test_class_weights_find_more_of_a_rare_class(tmp_path):
    data, rare = clouds(np.array([0] * 570 + [1] * 30), 0.25), clouds(np.ones(300, int), 0.25, 1)
    found = [
        fitted(tmp_path, data, nothing(), "ab", class_weights=on)[1](rare).argmax(1).mean() for on in (False, True)
    ]
    assert found[1] > found[0] + 0.2


def test_refit_keeps_the_chosen_strength(tmp_path):
    first, _ = fitted(tmp_path, clouds(np.arange(90) % 3), nothing())
    more = clouds(np.arange(200) % 3)
    again = refit(Assignment(plan_for(), list("abc"), more, nothing(), tmp_path, tmp_path / "work"), first.history)
    assert [row["strength"] for row in again.history] == [row["strength"] for row in first.history if "kept" in row]


def test_one_class_is_refused(tmp_path):
    with pytest.raises(UserError, match="two classes"):
        fitted(tmp_path, clouds(np.zeros(5, int)), nothing())


def test_a_few_right_answers_do_not_make_certainty():
    scores, labels = np.eye(2)[[0, 1, 0, 1]], np.array([0, 1, 0, 1])
    assert 0.8 < calibration.softmax(scores / calibration.temperature(scores, labels)).max() < 0.95
