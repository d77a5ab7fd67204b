from picmill.core.reasons import Reason
from picmill.evaluation.audit import audit
from picmill.evaluation.caveats import caveats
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
    found = audit(leaky(removed=True), True)
    assert (found.pictures, found.leaked, found.copies, found.copies_in_training, found.same_person) == (6, 3, 2, 1, 2)
    assert (found.removed, found.remaining) == (3, 0)
    assert "3 of 6 test pictures" in found.sentence and "Dropping 3 pictures" in found.sentence


def test_leaks_left_in_are_labelled():
    items = leaky(removed=False)
    assert "3 still do" in audit(items, True).sentence
    assert caveats(items, faces=False, leaks_kept=True)["leaks_kept"].startswith(
        "Benchmark score with leaks left in: 3 test"
    )


def test_clean_data_has_no_caveat_and_the_audit_says_what_it_did_not_check():
    items = [item(f"{side}{n}", split=side) for side in ("train", "test") for n in range(5)]
    assert caveats(items, faces=False, leaks_kept=False) == {}
    assert "on another occasion is not recognised" in audit(items, True).sentence
    assert "the same scene" in audit(items, True).sentence
    assert "were not looked for" in audit(items, False).sentence


def test_faces_without_groups_and_one_sided_classes_are_caveats():
    found = caveats([item("1", "x"), item("2", "y", "train")], faces=True, leaks_kept=False)
    assert "the same person may be on both sides" in found["no_groups"]
    assert found["few_test_pictures"].endswith("not tested: y.") and found["untrained"].endswith("wrong: x.")
    grouped = [item("1", group="ann"), item("2", split="train", group="bea")]
    assert "no_groups" not in caveats(grouped, faces=True, leaks_kept=False)


def test_classes_with_few_test_units_are_named():
    items = [item(f"{label}{n}", label) for label, count in (("a", 160), ("b", 8), ("c", 12)) for n in range(count)]
    items += [item(f"d{n}", "d", unit="one film") for n in range(30)]
    found = caveats(items, faces=False, leaks_kept=False)["few_test_pictures"]
    assert found.endswith("about: d (30 pictures in 1 group), b (8 pictures).")
