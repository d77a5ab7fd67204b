import random
from collections import Counter, defaultdict
from copy import deepcopy
from dataclasses import replace

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from picmill.core.errors import UserError
from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.dataset.relating import Relations
from picmill.dataset.sides import rows_of
from picmill.dataset.splitting import settle
from picmill.recipe.recipe import Classes, Split


def item(picture, label="a", **fields):
    return Item(id=picture, picture=picture, label=label, source=f"{label}/{picture}", **fields)


def settled(
    items, clusters=None, quality=None, reviews=None, classes=None, scenes=None, memory=None, details=None, **split
):
    """`memory` stands for the store, and is brought up to date."""
    items, memory = deepcopy(items), {} if memory is None else memory
    pictures = {i.picture: {"quality": (quality or {}).get(i.picture, 0), "pixels": i.picture} for i in items}
    relations = Relations(clusters or {}, scenes or {}, details or {})
    found = settle(items, relations, pictures, reviews or {}, memory, classes or Classes(), Split(**split))
    memory |= rows_of(items)
    return items, found.notes


def fates(items, *arguments, **options):
    return [each.split or each.reason for each in settled(items, *arguments, **options)[0]]


PICTURES = [f"p{n}" for n in range(30)]
ITEMS = st.lists(
    st.builds(
        item,
        st.sampled_from(PICTURES),
        st.sampled_from("aab"),
        group=st.none() | st.sampled_from("ghijklmn"),
        year=st.integers(2020, 2023),
        given_split=st.sampled_from([None, "train", "train", "val", "test"]),
    ),
    min_size=1,
    max_size=40,
)
CLUSTERS = st.dictionaries(st.sampled_from(PICTURES), st.sampled_from(["c1", "c2", "c3", "c4"]), max_size=12)


@given(ITEMS, CLUSTERS, CLUSTERS, st.sampled_from([None, "random", "year"]), st.randoms())
def test_no_unit_lies_in_two_splits_whatever_the_order(items, clusters, scenes, by, chance):
    try:
        result, _ = settled(items, clusters, scenes=scenes, by=by)
    except UserError:
        reject()
    for tie in ("group", "cluster", "picture", "unit"):
        sides = defaultdict(set)
        for each in result:
            if each.kept and getattr(each, tie):
                sides[getattr(each, tie)].add(each.split)
        assert all(len(found) == 1 for found in sides.values())
    assert all((each.split is None) != (each.reason is None) for each in result)

    def members(items):
        return sorted((each.id, each.label, each.group or "", each.split) for each in items if each.kept)

    chance.shuffle(items)
    assert members(settled(items, clusters, scenes=scenes, by=by)[0]) == members(result)
    assert len({member[0] for member in members(result)}) == len(members(result))


@given(st.lists(st.tuples(ITEMS, CLUSTERS, CLUSTERS), min_size=2, max_size=5))
def test_no_picture_changes_side_however_the_data_and_its_ties_change(history):
    memory, first, groups = {}, {}, {}
    for items, clusters, scenes in history:
        items = [replace(each, group=groups.setdefault(each.picture, each.group)) for each in items]
        for each in settled(items, clusters, scenes=scenes, memory=memory, by="random")[0]:
            assert not each.kept or first.setdefault(each.picture, each.split) == each.split


@given(st.lists(st.lists(st.integers(1, 30), min_size=2, max_size=8), min_size=1, max_size=6), st.integers(0, 9))
def test_every_class_with_two_units_is_trained_and_tested_on(classes, seed):
    items = [
        item(f"{label}-{group}-{n}", str(label), group=f"{label}-{group}")
        for label, sizes in enumerate(classes)
        for group, size in enumerate(sizes)
        for n in range(size)
    ]
    found = {(each.label, each.split) for each in settled(items, seed=seed)[0]}
    assert found >= {(str(label), side) for label in range(len(classes)) for side in ("train", "test")}


def test_people_in_several_classes_leave_no_class_untested():
    for seed in range(50):
        chance = random.Random(seed)
        items = [item(f"{c}{g}", c, group=str(g)) for c in "abcdef" for g in chance.sample(range(12), 3)]
        found = {(each.label, each.split) for each in settled(items, seed=seed)[0]}
        assert found >= {(label, side) for label in "abcdef" for side in ("train", "test")}


def test_shares_hold_in_each_class_on_small_data_also_when_it_comes_one_picture_at_a_time():
    items, memory = [item(f"{label}{n}", label) for n in range(10) for label in "abc"], {}
    steps = [settled(items[: count + 1], memory=memory)[0] for count in range(len(items))]
    for result in (settled(items)[0], steps[-1]):
        counts = Counter((each.label, each.split) for each in result)
        assert [[counts[label, side] for side in ("train", "val", "test")] for label in "abc"] == [[7, 1, 2]] * 3


def test_a_class_that_is_one_group_is_trained_on():
    items = [item(f"a{n}") for n in range(20)] + [item(f"b{n}", "b", group="shoot") for n in range(5)]
    assert all(set(fates(items, seed=seed)[20:]) == {"train"} for seed in range(20))


def films(count, frames, label="a", **fields):
    items = [item(f"{label}{film}-{frame}", label, **fields) for film in range(count) for frame in range(frames)]
    return items, {each.picture: each.picture.partition("-")[0] for each in items}


def test_a_class_that_is_one_scene_is_split_inside_until_the_scene_is_a_lesser_part_of_it():
    (items, scenes), memory = films(4, 20), {}
    alone = fates(items[:20], scenes=scenes, memory=memory)
    assert Counter(alone) == {"train": 14, "val": 2, "test": 4}
    assert fates(items[:25], scenes=scenes, memory=memory)[:20] == alone
    closed = fates(items, scenes=scenes, memory=memory)
    assert closed[:20] == ["test" if side == "test" else "leak" for side in alone]


def test_a_long_scene_beside_other_pictures_stays_whole():
    items, scenes = films(1, 3000)
    found = fates(items + [item(f"p{n}") for n in range(12)], scenes=scenes)
    assert set(found[:3000]) == {"train"} and "test" in found


def test_a_scene_joins_two_groups_but_a_chance_likeness_or_a_studio_does_not():
    items = [item(f"{group}-{n}", group=str(group)) for group in range(10) for n in range(20)]

    def units(groups, same_detail):
        scene = {f"{group}-{n}": "s" for group in range(groups) for n in range(10)}
        return len({each.unit for each in settled(items, scenes=scene, details=scene if same_detail else {})[0]})

    assert (units(2, same_detail=True), units(2, same_detail=False), units(7, same_detail=True)) == (9, 10, 10)


def test_groups_given_late_are_dealt_afresh_but_one_merger_only_drops_its_losers():
    items, memory = [item(f"p{n}") for n in range(100)], {}
    before = fates(items, memory=memory)
    merged = fates([replace(each, group="g" if n < 30 else None) for n, each in enumerate(items)], memory=dict(memory))
    assert merged == [side if n >= 30 or side == "test" else "leak" for n, side in enumerate(before)]
    grouped = fates([replace(each, group=str(n // 10)) for n, each in enumerate(items)], memory=memory)
    assert Counter(grouped) == {"train": 70, "val": 10, "test": 20}


def test_classes_that_were_first_taken_for_groups_are_dealt_afresh_and_then_keep_their_sides():
    items, memory = [item(f"p{n}", "abc"[n % 3]) for n in range(90)], {}
    fates([replace(each, label="data", group=each.label) for each in items], memory=memory)
    mended = fates(items, memory=memory)
    assert all(Counter(mended[start::3]) == {"train": 21, "val": 3, "test": 6} for start in range(3))
    assert fates(items, memory=memory) == mended


def test_taking_away_groups_that_lie_within_the_classes_moves_nothing():
    items, memory = [item(f"p{n}", "ab"[n % 2]) for n in range(80)], {}
    before = fates([replace(each, group=str(n // 4)) for n, each in enumerate(items)], memory=memory)
    assert fates(items, memory=memory) == before


def test_a_given_split_that_leaks_loses_the_relatives_or_stops_the_build():
    items, scenes = films(10, 4, given_split="train")
    for each in items[:16:4]:
        each.given_split = "test"
    assert Counter(fates(items, scenes=scenes, val=0)) == {"test": 4, "leak": 12, "train": 24}
    for each in items[::4][:9]:
        each.given_split = "test"
    with pytest.raises(UserError, match=r"leaks: 27 of its 31 .*split: \{by: random\}"):
        settled(items, scenes=scenes, val=0)
    assert "leak" not in fates(items, scenes=scenes, by="random")


def test_a_newcomer_takes_the_side_of_a_relative_that_has_left():
    (items, scenes), memory = films(10, 2), {}
    before = fates(items[::2], scenes=scenes, memory=memory)
    assert fates(items[1::2], scenes=scenes, memory=memory, seed=5) == before != fates(items[1::2], seed=5)


def test_edits_that_make_the_class_throughout_are_kept_on_one_side():
    items = [item(f"{n}-{turn}", turn) for n in range(20) for turn in ("0", "90", "180", "270")]
    family = {each.picture: each.picture.partition("-")[0] for each in items}
    result, notes = settled([*items, item("0-small", "0")], family | {"0-small": "0"}, scenes=family)
    assert [each.reason for each in result] == [None] * 80 + ["duplicate"]
    assert all(len({each.split for each in result[at : at + 4]}) == 1 for at in range(0, 80, 4))
    assert "classes are edits" in notes[0]
    rare = dict.fromkeys(("1-0", "1-90"), "1")
    assert fates(items, rare).count("label_conflict") == 2


def test_the_default_shares_are_70_10_20():
    counts = Counter(fates([item(f"p{n}") for n in range(5000)]))
    assert [round(counts[side] / 500) for side in ("train", "val", "test")] == [7, 1, 2]


def test_each_class_is_tested_on_its_newest_year_and_a_lone_year_is_only_trained_on():
    items = [item("1", year=2020), item("2", year=2022), item("3", "b", year=2019), item("4", "b", year=2020)]
    result, notes = settled([*items, item("5", "c", year=2022)], by="year", val=0)
    assert [each.split for each in result] == ["train", "test", "train", "test", "train"]
    assert notes == ["Classes with one year only are trained on but not tested: c."]


def test_a_given_test_split_stays_whole_and_its_twins_leave_training():
    test = [item("1", given_split="test"), item("1", given_split="test"), item("2", given_split="test")]
    test[2].reason = Reason.BLANK
    twins = [item("1", given_split="train"), item("3", given_split="train")]
    result, _ = settled(test + twins, val=0)
    assert [each.split or each.reason for each in result] == ["test", "test", "test", "leak", "train"]
    assert [each.flags for each in result[:3]] == [[], ["duplicate"], ["blank"]]
    assert fates(test + twins, val=0, keep_leaks=True) == ["test"] * 3 + ["train"] * 2


def test_the_best_copy_stays_on_every_seed():
    for seed in range(20):
        small, large = fates([item("1"), item("2")], {"1": "1", "2": "1"}, {"2": 9.0}, seed=seed)
        assert small == "duplicate"
        assert large in ("train", "val", "test")


def test_conflicts_and_placeholders_are_in_no_class_until_a_review_settles_them():
    pair, clusters = [item("1", "a"), item("2", "b")], {"1": "1", "2": "1"}
    assert fates(pair, clusters) == ["label_conflict"] * 2
    assert fates([item("1", label) for label in "abc"]) == ["placeholder"] * 3
    result, _ = settled(pair, clusters, reviews={"2": {"action": "keep"}})
    assert [each.kept for each in result] == [False, True]


def test_a_placeholder_does_not_make_everyone_one_person():
    people = [item(f"p{n}", group=str(n)) for n in range(40)]
    assert fates(people + [item("none", group=str(n)) for n in range(40)])[:40] == fates(people)


def test_classes_are_screened_by_years_pictures_and_name():
    items = [
        item(f"{label}{n}", label, year=2020 + n % years)
        for label, years in zip("abc", (3, 1, 3), strict=True)
        for n in range(4)
    ]
    result, _ = settled(items, classes=Classes(min_years=2, min_images=4, exclude=["c"]))
    assert {each.label for each in result if each.kept} == {"a"}
    assert set(fates(items, classes=Classes(min_images=5))) == {"class_screened"}


@pytest.mark.parametrize("by", ["random", "year"])
def test_years_are_dealt_alike_whether_they_come_singly_or_together(by):
    items = [
        item(f"{label}{year}-{n}", label, year=year) for year in range(2001, 2031) for label in "ab" for n in range(15)
    ]
    memory = {}
    singly = [fates(items[: 30 * years], memory=memory, by=by) for years in range(1, 31)]
    assert singly[-1] == fates(items, by=by)
