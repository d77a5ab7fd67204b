import pytest

from picmill.evaluation.gate import decide, unseen
from picmill.evaluation.predictions import Predictions
from picmill.evaluation.scores import score
from picmill.reasons import Reason
from picmill.recipe.gate import Gate
from tests.evaluation.made import answering, item


def getting(right, of=100):
    labels = ("ab" * of)[:of]
    return answering(labels, labels[:right] + labels[right:].translate(str.maketrans("ab", "ba")))


SOUND, GUESSING = score(getting(90)), score(getting(50))


def gate(new, current, settings=None, **changes):
    facts = {"first": False, "current_forgotten": False, "new_scores": SOUND, "current_scores": SOUND}
    return decide(new, current, settings or Gate(), **facts | changes)


@pytest.mark.parametrize(
    ("right", "promoted", "words"),
    [(95, True, "higher"), (90, True, "tie"), (89, True, "within the 1-point"), (88, False, "more than the 1-point")],
)
def test_the_margin(right, promoted, words):
    decision = gate(getting(right), getting(90))
    assert (decision.promoted, decision.units) == (promoted, 100)
    assert words in decision.reason and "95% interval" in decision.reason
    assert decision.interval[0] < decision.difference == pytest.approx((right - 90) / 100)
    assert decision.difference < decision.interval[1]


def test_the_margin_can_be_set():
    assert gate(getting(85), getting(90), Gate(margin=0.05)).promoted
    assert not gate(getting(89), getting(90), Gate(margin=0)).promoted


def test_the_first_model_and_the_heir_of_a_forgotten_one_always_get_in():
    assert gate(None, None, first=True, new_scores=GUESSING).promoted
    assert gate(getting(50), getting(90), current_forgotten=True, new_scores=GUESSING).promoted


@pytest.mark.parametrize(
    "shared",
    [(getting(50), getting(90)), (getting(53), getting(48)), (getting(3, 3), getting(3, 3)), (None, None)],
    ids=["true test labels", "shuffled test labels", "little shared", "none shared"],
)
def test_a_model_of_shuffled_labels_never_replaces_a_sound_one(shared):
    assert not gate(*shared, new_scores=GUESSING).promoted


def test_between_inconclusive_models_the_margin_decides_given_enough_shared_data():
    weak = {"new_scores": GUESSING, "current_scores": GUESSING}
    assert gate(getting(52), getting(50), **weak).promoted
    assert not gate(getting(45), getting(50), **weak).promoted
    assert not gate(getting(5, 8), getting(4, 8), **weak).promoted


def test_too_little_shared_data_does_not_block_a_sound_model_unless_it_does_worse_there():
    assert gate(None, None).promoted
    assert "little shared test data" in gate(getting(7, 8), getting(7, 8)).reason
    assert gate(getting(7, 8), getting(7, 8)).promoted
    assert not gate(getting(4, 8), getting(7, 8)).promoted


def test_a_changed_class_list_is_matched_by_name():
    labels = "abc" * 20
    decision = gate(answering(labels, labels), answering(labels, "abz" * 20, classes=["z", "b", "a"]))
    assert decision.promoted and decision.difference == pytest.approx(1 / 3)
    assert "always gets wrong: c." in decision.reason and "removed: z." in decision.reason


def test_predictions_of_the_wrong_shape_are_a_bug():
    with pytest.raises(ValueError, match="100 items and 1 classes"):
        Predictions(getting(1).items, ["a"], getting(1).probabilities)


def test_only_units_that_neither_model_has_seen_are_shared():
    before = [item("old", split="train"), item("twin", split="val"), item("portrait", split="train", group="ann")]
    test = [
        item("fresh"),
        item("old"),
        item("copy", unit="copies"),
        item("another portrait", group="ann", unit="ann"),
        item("tied to her by a copy", group="bea", unit="ann"),
        item("leaked on purpose", unit="leak"),
        item("fresh too", group="cat"),
    ]
    others = [item("twin", split=None, unit="copies", reason=Reason.LEAK), item("left in", split="train", unit="leak")]
    assert unseen(test, before, test + others) == [0, 6]
