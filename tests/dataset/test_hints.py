import re

import pytest
import yaml

from picmill.core.item import Item
from picmill.dataset.hints import group_hint


def hinted(name, scene=lambda group, number: None):
    items = [
        Item(source=f"/my_data/{'ab'[g % 2]}/{name(g, n)}", label="ab"[g % 2], scene=scene(g, n), origin="folder x")
        for g in range(20)
        for n in range(5)
    ]
    notes = group_hint(items)
    return notes and re.search(yaml.safe_load(notes[0].splitlines()[1])["pattern"], f"a/{name(7, 3)}")["group"]


@pytest.mark.parametrize(
    ("name", "group"),
    [
        (lambda g, n: f"p{g:02}_v{n // 3}_{n}.jpg", "p07"),
        (lambda g, n: f"clip_{g}_frame_{n}.png", "clip_7"),
        (lambda g, n: f"patient-{g}-{n:04}.tif", "patient-7"),
        (lambda g, n: f"Object {g} ({n}).JPG", "Object 7"),
    ],
)
def test_names_that_start_with_a_group_get_a_line_that_captures_it(name, group):
    assert hinted(name) == group


def test_scenes_vouch_for_names_whose_numbers_never_repeat():
    def name(group, number):
        return f"v{group}_{group * 100 + number}.jpg"

    assert not hinted(name)
    assert hinted(name, scene=lambda group, number: str(group)) == "v7"


@pytest.mark.parametrize(
    "name",
    [
        lambda g, n: f"{'ab'[g % 2]}_{g // 2 * 5 + n}.jpg",
        lambda g, n: f"IMG_{g * 5 + n:04}.jpg",
        lambda g, n: f"{g}_0_1_2017{g}{n}.jpg.chip.jpg",
        lambda g, n: f"{g * 5 + n}.jpg",
    ],
)
def test_classes_counters_and_ages_are_not_groups(name):
    assert not hinted(name)
