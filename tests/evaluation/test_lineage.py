from picmill.core.reasons import Reason
from picmill.dataset.relating import Relations
from picmill.evaluation.lineage import Lineage
from picmill.recipe.recipe import Classes
from tests.evaluation.made import item


def test_only_pictures_with_no_relative_in_training_are_unseen():
    learnt = [item(name, split="train") for name in ("old", "twin", "saved", "frame", "left in")]
    learnt.append(item("portrait", split="train", group="ann"))
    test = [
        item("fresh"),
        item("old"),
        item("copy", unit="copies"),
        item("saved again"),
        item("next frame"),
        item("another portrait", group="ann", unit="ann"),
        item("tied to her by a copy", group="bea", unit="ann"),
        item("leaked on purpose", unit="leak"),
        item("fresh too", group="cat"),
    ]
    others = [item("twin", split=None, unit="copies", reason=Reason.LEAK), item("left in", split="train", unit="leak")]
    relations = Relations(dict.fromkeys(("saved", "saved again"), "s"), dict.fromkeys(("frame", "next frame"), "f"))
    assert Lineage(test + others, relations).unseen(test, learnt) == [0, 8]


def pictures(name, label=None, count=20, **fields):
    return [item(f"{name}{n}", label or name, **{"split": "train", "origin": "folder"} | fields) for n in range(count)]


def losses(now, wanted=None, edited=()):
    classes = {each.label for each in [*pictures("a"), *now] if each.kept and each.split != "test"}
    lineage = Lineage(pictures("a") + now, Relations())
    return lineage.losses(pictures("a") + pictures("b"), classes, wanted or Classes(), edited)


def test_a_class_that_vanishes_shrinks_or_is_swallowed_is_lost():
    assert losses([]) == losses(pictures("b", "a")) == {"b": (20, 0)}
    assert losses(pictures("b", count=9)) == {"b": (20, 9)}
    assert losses(pictures("b", split="test")) == {"b": (20, 20)}
    assert losses(pictures("b", count=3, split=None, reason=Reason.CLASS_SCREENED)) == {"b": (20, 3)}


def test_what_was_asked_for_is_no_loss():
    assert not losses(pictures("b", count=10))
    assert not losses(pictures("b", "bee"))
    assert not losses([], Classes(exclude=["b"]))
    assert not losses([], edited={"folder"})
    assert not losses(pictures("b", split=None, reason=Reason.REVIEWED))
    assert not losses(pictures("b", "a", given_label="b"))


def test_a_renaming_is_told_from_a_scrambling():
    before = pictures("a") + pictures("b")
    renamed = Lineage(pictures("a") + pictures("b", "bee"), Relations())
    assert (renamed.renamed(before), renamed.relabelled(before)) == ({"b": "bee"}, 0)
    swapped = Lineage(pictures("a", "b")[:10] + pictures("a")[10:] + pictures("b"), Relations())
    assert (swapped.renamed(before), swapped.relabelled(before)) == ({}, 0.25)
