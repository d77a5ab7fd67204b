from picmill.core.reasons import Reason
from picmill.dataset.relating import Relations
from picmill.evaluation.caveats import caveats_on_new
from picmill.evaluation.novelty import leave_out_known, match_classes
from tests.evaluation.made import item

LEARNT = ("train", "val")


def fates(new, earlier, sides=LEARNT, **relations):
    earlier = leave_out_known(new, earlier, sides, Relations(**relations), ())
    return [each.reason for each in new], caveats_on_new(new, earlier, sides, ["a"], {}, faces=False)


def lone(count):
    return [item(f"lone{number}", split="train") for number in range(count)]


def test_the_test_split_is_known_only_to_a_refit():
    reasons, caveats = fates([item("t")], [item("t")])
    assert reasons == [None] and "tested_before" in caveats
    assert fates([item("t")], [item("t")], (*LEARNT, "test"))[0] == [Reason.SEEN]


def test_a_tie_to_training_passes_through_scenes_and_groups():
    new = [item("frame", group="ann"), item("portrait", group="ann"), item("stranger", group="bob")]
    earlier = [item("film", split="train"), *lone(20)]
    assert fates(new, earlier, scenes={"film": "film", "frame": "film"})[0] == [Reason.RELATED, Reason.RELATED, None]


def test_a_new_film_is_one_observation_however_its_build_split_it():
    new = [item(f"frame{number}") for number in range(9)]
    fates(new, lone(5), scenes={each.picture: "frame0" for each in new})
    assert all(each.kept for each in new) and len({each.unit for each in new}) == 1


def test_a_template_that_the_models_data_had_to_split_ties_nothing_and_is_named():
    earlier = [item(f"form{number}", split="train" if number else "test") for number in range(9)]
    new = [item("new1"), item("new2")]
    reasons, caveats = fates(new, earlier, scenes={each.picture: "form0" for each in (*new, *earlier)})
    assert reasons == [None, None] and new[0].unit != new[1].unit and "one_scene" in caveats


def test_many_unusable_pictures_limit_the_score():
    new = [item("face"), item("blurred", split=None, reason=Reason.NO_FACE)]
    assert "1 of the 2 new pictures, which were unusable: 1 no_face" in fates(new, [])[1]["unusable"]


def test_letter_case_is_matched_only_where_it_cannot_be_the_class():
    new = [item(name, name) for name in ("A", "a", "B", "Ab")]
    assert match_classes(new, ["A", "a", "b", "AB", "ab"]) == {"B": "b"}
    assert [each.label for each in new] == ["A", "a", "b", "Ab"]
