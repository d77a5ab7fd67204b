import numpy as np
import pytest

from picmill.evaluation.gate import Evidence, decide
from picmill.evaluation.predictions import Predictions
from picmill.evaluation.scores import score
from picmill.recipe.gate import Gate
from tests.evaluation.made import answering


def getting(right, of=100):
    labels = ("ab" * of)[:of]
    return answering(labels, labels[:right] + labels[right:].translate(str.maketrans("ab", "ba")))


SOUND, GUESSING = score(getting(90)), score(getting(50))


def gate(new, current, settings=None, **changes):
    facts = {"new_scores": SOUND, "current_scores": SOUND} | changes
    return decide(Evidence(new, current, **facts), settings or Gate(), "picmill promote p v")


@pytest.mark.parametrize(
    ("right", "promoted", "words"),
    [
        (95, True, "higher"),
        (90, True, "tie"),
        (89, True, "within the 1-point"),
        (88, True, "no more than noise"),
        (80, False, "more than the 1-point"),
    ],
)
def test_a_loss_must_pass_both_the_margin_and_the_noise(right, promoted, words):
    decision = gate(getting(right), getting(90))
    assert (decision.promoted, decision.units) == (promoted, 100)
    assert words in decision.reason and "95% interval" in decision.reason
    assert ("`picmill promote p v`" in decision.reason) != promoted
    assert decision.interval[0] < decision.difference == pytest.approx((right - 90) / 100)
    assert decision.difference < decision.interval[1]


def test_the_margin_can_be_set():
    assert gate(getting(80), getting(90), Gate(margin=0.1)).promoted
    assert gate(getting(1790, 2000), getting(1800, 2000)).promoted
    assert not gate(getting(1790, 2000), getting(1800, 2000), Gate(margin=0)).promoted


def promotions(units, loss, agreement, runs=400):
    """The share of runs in which a model is promoted, against one that gets 85% of four classes right."""
    chance, promoted = np.random.default_rng([units, round(100 * loss)]), 0
    labels = np.array(list("abcd") * (units // 4))
    for _ in range(runs):
        hardness = chance.random(units)
        own = np.where(chance.random(units) < agreement, hardness, chance.random(units))
        new, current = (
            answering(labels.tolist(), np.where(right, labels, np.roll(labels, 1)).tolist(), classes=list("abcd"))
            for right in (own < 0.85 - loss, hardness < 0.85)
        )
        promoted += gate(new, current, new_scores=score(new), current_scores=score(current)).promoted
    return promoted / runs


@pytest.mark.parametrize("agreement", [0.7, 0.3, 0], ids=["most mistakes shared", "some", "none but by chance"])
@pytest.mark.parametrize("units", [20, 100, 500])
def test_noise_seldom_refuses_an_equal_model_and_seldom_admits_a_worse_one(units, agreement):
    equal, worse = promotions(units, 0, agreement), 1 - promotions(units, 0.15, agreement)
    print(f"{units} units, agreement {agreement}: equal promoted {equal:.1%}, worse refused {worse:.1%}")
    assert equal >= 0.9
    assert units < 100 or worse >= 0.9


def test_a_class_that_collapses_is_not_hidden_by_the_others():
    labels = "a" * 300 + "b" * 12
    decision = gate(answering(labels, "a" * 311 + "b"), answering(labels, "b" * 9 + "a" * 293 + "b" * 10))
    assert decision.difference == 0 and not decision.promoted
    assert "b from 83.3% to 8.3%" in decision.reason


def test_a_lost_class_holds_back_even_a_better_model():
    decision = gate(getting(99), getting(80), losses={"c": (40, 0), "d": (50, 8)})
    assert not decision.promoted
    assert "the class c is gone, the class d went from 50 pictures to 8" in decision.reason


@pytest.mark.parametrize(
    "shared",
    [(getting(50), getting(90)), (getting(53), getting(48)), (getting(3, 3), getting(3, 3)), (None, None)],
    ids=["true test labels", "shuffled test labels", "little shared", "none shared"],
)
def test_a_model_of_shuffled_labels_never_replaces_a_sound_one(shared):
    assert not gate(*shared, new_scores=GUESSING).promoted


def test_an_inconclusive_score_alone_refuses_nothing_unless_the_labels_were_scrambled():
    scores = {"new_scores": score(getting(14, 20)), "current_scores": score(getting(16, 20))}
    assert [each.verdict for each in scores.values()] == ["inconclusive", "above_baseline"]
    assert gate(getting(14, 20), getting(15, 20), **scores).promoted
    assert not gate(getting(14, 20), getting(15, 20), relabelled=0.5, **scores).promoted


@pytest.mark.parametrize("current_scores", [GUESSING, None], ids=["inconclusive", "withdrawn"])
def test_a_model_with_no_sound_score_is_protected_only_by_the_comparison(current_scores):
    weak = {"new_scores": GUESSING, "current_scores": current_scores}
    assert gate(None, None, **weak).promoted
    assert gate(getting(4, 8), getting(5, 8), **weak).promoted
    assert not gate(getting(40), getting(50), **weak).promoted


def test_a_changed_class_list_is_matched_by_name():
    labels = "abc" * 20
    decision = gate(answering(labels, labels), answering(labels, "abz" * 20, classes=["z", "b", "a"]))
    assert decision.promoted and decision.difference == pytest.approx(1 / 3)
    assert "always gets wrong: c." in decision.reason and "removed: z." in decision.reason


def test_predictions_of_the_wrong_shape_are_a_bug():
    with pytest.raises(ValueError, match="100 items and 1 classes"):
        Predictions(getting(1).items, ["a"], getting(1).probabilities)
