from collections import Counter, defaultdict
from copy import deepcopy

from hypothesis import assume, given
from hypothesis import strategies as st

from picmill.dataset.item import Item
from picmill.dataset.splitting import settle
from picmill.reasons import Reason
from picmill.recipe.recipe import Classes, Split


def item(picture, label="a", **fields):
    return Item(id=picture, picture=picture, label=label, source=f"{label}/{picture}", **fields)


def settled(items, clusters=None, quality=None, reviews=None, classes=None, **split):
    items = deepcopy(items)
    quality = defaultdict(float, quality or {})
    notes = settle(items, clusters or {}, quality, reviews or {}, classes or Classes(), Split(**split))
    return items, notes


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


@given(ITEMS, CLUSTERS, st.sampled_from([None, "random", "year"]), st.randoms())
def test_no_group_or_cluster_lies_in_two_splits_whatever_the_order(items, clusters, by, chance):
    result, _ = settled(items, clusters, by=by)
    for tie in ("group", "cluster", "picture"):
        sides = defaultdict(set)
        for each in result:
            if each.kept and getattr(each, tie):
                sides[getattr(each, tie)].add(each.split)
        assert all(len(found) == 1 for found in sides.values())
    assert all((each.split is None) != (each.reason is None) for each in result)

    def members(items):
        return sorted((each.id, each.label, each.group or "", each.split) for each in items if each.kept)

    chance.shuffle(items)
    assert members(settled(items, clusters, by=by)[0]) == members(result)
    assert len({member[0] for member in members(result)}) == len(members(result))


@given(ITEMS, ITEMS, CLUSTERS)
def test_growth_never_moves_a_trained_picture_into_the_test_split(earlier, later, clusters):
    before, _ = settled(earlier, clusters, by="random")
    assume(any(each.split == "train" for each in before))
    after, _ = settled(earlier + later, clusters, by="random")
    assert not any(old.split == "train" and new.split == "test" for old, new in zip(before, after, strict=False))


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
