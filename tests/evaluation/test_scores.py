import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import calibration_curve

from picmill.core.wording import percent
from picmill.evaluation.predictions import Predictions
from picmill.evaluation.scores import Scores, score
from tests.evaluation.made import answering, item

NAMES = ["a", "b", "c", "d", "e", "f", "青", "=1+1"]


@settings(max_examples=40)
@given(
    classes=st.lists(st.sampled_from(NAMES), min_size=2, unique=True),
    labels=st.lists(st.sampled_from(NAMES), min_size=1, max_size=60),
    seed=st.integers(0, 1000),
)
def test_every_metric_agrees_with_scikit_learn_whichever_side_lacks_a_class(classes, labels, seed):
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(len(classes)), len(labels))
    scores = score(Predictions([item(str(n), label) for n, label in enumerate(labels)], classes, probabilities))

    names = sorted({*classes, *labels})
    guesses = [classes[column] for column in probabilities.argmax(axis=1)]
    full = np.zeros((len(labels), len(names)))
    full[:, [names.index(name) for name in classes]] = probabilities
    with warnings.catch_warnings(action="ignore"):
        precision, recall, f1, support = metrics.precision_recall_fscore_support(labels, guesses, labels=names)
        assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(labels, guesses))
        assert scores.macro_f1 == pytest.approx(metrics.f1_score(labels, guesses, average="macro"))
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(labels, guesses))
    assert scores.baseline == pytest.approx(support.max() / len(labels))
    assert scores.log_loss == pytest.approx(metrics.log_loss(labels, full, labels=names))
    assert scores.confusion == metrics.confusion_matrix(labels, guesses, labels=names).tolist()
    assert [entry.name for entry in scores.classes] == names
    found = [(entry.precision, entry.recall, entry.f1, entry.pictures) for entry in scores.classes]
    np.testing.assert_allclose(found, np.c_[precision, recall, f1, support])
    assert list(scores.top_k) == [k for k in (2, 3, 5) if k < len(classes)]
    for k, value in scores.top_k.items():
        assert value == pytest.approx(metrics.top_k_accuracy_score(labels, full, k=k, labels=names))

    right, confidence = np.equal(labels, guesses), probabilities.max(axis=1)
    accuracies, confidences = calibration_curve(right, confidence, n_bins=10, pos_label=True)
    np.testing.assert_allclose([(b.accuracy, b.confidence) for b in scores.calibration], np.c_[accuracies, confidences])
    sizes = np.histogram(confidence, bins=10, range=(0, 1))[0]
    assert scores.calibration_error == pytest.approx(
        np.average(abs(accuracies - confidences), weights=sizes[sizes > 0])
    )
    assert Scores.model_validate_json(scores.model_dump_json()) == scores


def test_tied_probabilities_do_not_flatter_top_k():
    items = [item(name, name) for name in "abcd"]
    assert score(Predictions(items, list("abcd"), np.full((4, 4), 0.25))).top_k == {2: 0.5, 3: 0.75}


def test_ordered_classes_set_the_order_and_one_off_accuracy():
    ages = ["child", "young", "middle_aged", "old"]
    scores = score(answering(["child"] * 3 + ["old"], ["child", "young", "old", "middle_aged"]), ordered=ages)
    assert (scores.accuracy, scores.one_off) == (0.25, 0.75)
    assert [entry.name for entry in scores.classes] == ages
    assert scores.confusion[0] == [1, 1, 0, 1]


def test_scores_by_year_and_source_name_no_picture_or_person():
    predictions = answering("aabb", "aaab")
    for entry, year, origin in zip(predictions.items, (2020, 2020, 2021, None), "xyxy", strict=True):
        entry.year, entry.origin, entry.group, entry.source = year, origin, "private", "https://private.example/1.jpg"
    scores = score(predictions)
    assert [(s.name, s.accuracy) for s in scores.by_year] == [("2020", 1), ("2021", 0), ("unknown", 1)]
    assert [(s.name, s.accuracy, s.baseline) for s in scores.by_source] == [("x", 0.5, 0.5), ("y", 1, 0.5)]
    assert "private" not in scores.model_dump_json()


def test_the_same_answers_mean_less_from_few_people():
    labels, guesses = "a" * 120 + "b" * 120, "a" * 160 + "b" * 80
    assert score(answering(labels, guesses)).verdict == "above_baseline"
    grouped = score(answering(labels, guesses, units=np.arange(240) // 40), caveats={"kind": "Mind this."})
    assert grouped.verdict == "inconclusive"
    assert "240 test pictures in 6 independent groups" in grouped.sentence
    assert grouped.sentence.endswith("gets 50.0%. Mind this.")


def test_a_narrow_lead_over_an_uncertain_baseline_is_inconclusive():
    people = np.arange(240) // 8
    right = np.arange(240) % 8 < np.array([0, 1, 2, 3])[people % 4]
    labels, guesses = (people % 10).astype(str), ((people + ~right) % 10).astype(str)
    scores = score(answering(labels.tolist(), guesses.tolist(), people))
    assert (round(scores.accuracy, 3), scores.baseline, scores.verdict) == (0.179, 0.1, "inconclusive")
    assert scores.interval[0] > scores.baseline and "uncertain too" in scores.sentence


def test_unequal_classes_are_weighed_alike():
    labels = "a" * 800 + "b" * 50
    finds, misses = (score(answering(labels, "b" * 8 + "a" * 792 + "b" * n + "a" * (50 - n))) for n in (42, 1))
    assert (finds.verdict, misses.verdict) == ("above_baseline", "inconclusive")
    assert finds.headline.accuracy == pytest.approx((0.99 + 0.84) / 2) and finds.headline.baseline == 0.5
    assert finds.accuracy == pytest.approx(834 / 850) and "91.5% right with the unequal classes" in finds.sentence
    few = "a" * 160 + "bb"
    assert [score(answering(few, each)).verdict for each in (few, "a" * 162)] == ["above_baseline", "inconclusive"]


def test_a_perfect_score_on_eight_people_is_enough():
    assert score(answering("aabb" * 4, "aabb" * 4, np.arange(16) // 2)).verdict == "above_baseline"


def test_a_test_split_of_one_class_proves_nothing():
    scores = score(answering("a" * 100, "a" * 100, classes=["a", "b"]))
    assert scores.verdict == "inconclusive"
    assert "all of them are “a”" in scores.sentence


def test_an_imperfect_score_never_reads_as_perfect():
    assert [percent(share) for share in (0.5, 0.9996, 0.999999, 1)] == ["50.0%", "99.96%", "99.99%", "100.0%"]


def test_scoring_and_reporting_import_no_heavy_library():
    code = "import sys, picmill.report.summary, picmill.reviews.page; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sklearn", "scipy.stats", "matplotlib", "keras"}.intersection(loaded)


def test_levels_of_confidence_leave_out_the_unsure_and_the_unfamiliar():
    items = [item(f"p{number}") for number in range(4)]
    chances = np.array([[0.97, 0.03], [0.75, 0.25], [0.45, 0.55], [0.001, 0.999]])
    scores = score(Predictions(items, ["a", "b"], chances, np.array([False, False, False, True])))
    levels = {level.confidence: (level.pictures, level.accuracy) for level in scores.levels}
    assert levels == {0: (3, 2 / 3), 0.5: (3, 2 / 3), 0.6: (2, 1), 0.7: (2, 1), 0.8: (1, 1), 0.9: (1, 1), 0.95: (1, 1)}
    assert all(level.interval[0] < level.accuracy <= level.interval[1] for level in scores.levels)
    assert (scores.unfamiliar, scores.accuracy) == (1, 0.5)

    without = score(Predictions(items, ["a", "b"], chances))
    assert without.unfamiliar is None and (without.levels[0].pictures, without.levels[-1].accuracy) == (4, 0)
    assert score(Predictions(items, ["a", "b"], chances, np.ones(4, bool))).levels == []
