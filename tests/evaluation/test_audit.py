from picmill.evaluation.audit import audit, caveats
from picmill.reasons import Reason
from tests.evaluation.made import item


def leaky(removed):
    def loser(name, side, **ties):
        return item(name, split=None if removed else side, side=side, reason=Reason.LEAK if removed else None, **ties)

    return [
        item("clean"),
        item("copied", cluster="one"),
        item("copied and known", cluster="two", group="ann"),
        item("known", group="ann"),
        item("twin within the test split", cluster="three"),
        item("its twin", cluster="three"),
        loser("first copy", "train", cluster="one"),
        loser("second copy", "train", cluster="one"),
        loser("portrait", "val", cluster="two", group="ann"),
        item("trained", split="train"),
        item("unread", split=None, reason=Reason.CORRUPT, group="ann"),
    ]


def test_the_audit_counts_test_pictures_as_the_data_came():
    found = audit(leaky(removed=True))
    assert (found.pictures, found.leaked, found.copies, found.copies_in_training, found.same_person) == (6, 3, 2, 1, 2)
    assert (found.removed, found.remaining) == (3, 0)
    assert "3 of 6 test pictures" in found.sentence and "Dropping 3 pictures" in found.sentence


def test_leaks_left_in_are_labelled():
    items = leaky(removed=False)
    assert "3 still do" in audit(items).sentence
    assert caveats(items, faces=False, leaks_kept=True)[0].startswith("Benchmark score with leaks left in: 3 test")


def test_clean_data_has_no_caveat_and_claims_nothing_about_unknown_people():
    items = [item("one"), item("two", split="train")]
    assert caveats(items, faces=False, leaks_kept=False) == []
    assert "same person" not in audit(items).sentence


def test_faces_without_groups_and_one_sided_classes_are_caveats():
    faces, untested, untrained = caveats([item("1", "x"), item("2", "y", "train")], faces=True, leaks_kept=False)
    assert "the same person may be on both sides" in faces
    assert untested.endswith("not tested: y.") and untrained.endswith("wrong: x.")
    grouped = [item("1", group="ann"), item("2", split="train", group="bea")]
    assert caveats(grouped, faces=True, leaks_kept=False) == []
