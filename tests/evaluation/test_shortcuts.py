import random

import pytest

from picmill.evaluation.shortcuts import shortcut_caveat
from tests.evaluation.made import item

SIZES = [(640, 480), (480, 640), (1024, 768), (500, 500), (800, 533)]


def web_like(chance, sizes):
    """Files as varied as a crawl's, with cues that owe nothing to the class."""
    items = []
    for label, count in enumerate(sizes):
        for number in range(count):
            odd = chance.randint(200, 1600), chance.randint(200, 1200)
            width, height = chance.choice([*SIZES, odd, odd, odd])
            suffix = chance.choice(["jpg"] * 8 + ["png", "webp"])
            items.append(
                item(
                    f"{chance.random()}",
                    f"c{label}",
                    width=width,
                    height=height,
                    compression=chance.choice([5.8, 11.5, 29.0, chance.uniform(1, 40)]) if suffix == "jpg" else 0.0,
                    source=f"https://host{int(chance.paretovariate(0.6))}.example/{number}.{suffix}?v=1",
                    origin=chance.choice(["one", "two"]),
                )
            )
    return items


PLANTED = {
    "size": lambda chance: dict.fromkeys(("width", "height"), chance.randint(90, 180)),
    "shape": lambda chance: {"width": (side := chance.randint(150, 500)) * 4, "height": side},
    "format": lambda chance: {"compression": 0.0, "source": f"https://host{chance.randint(1, 3)}.example/1.TIF"},
    "compression": lambda chance: {"compression": chance.uniform(50, 70)},
    "host": lambda chance: {"source": "https://elsewhere.example/1.jpg"},
    "source": lambda chance: {"origin": "three"},
}


@pytest.mark.parametrize("sizes", [(20, 20), (100, 100, 100), (15, 800), (30,) * 12])
@pytest.mark.parametrize("cue", PLANTED)
def test_a_cue_that_marks_one_class_is_named(cue, sizes):
    chance = random.Random(0)
    items = web_like(chance, sizes)
    for each in items[: sizes[0]]:
        for name, value in PLANTED[cue](chance).items():
            setattr(each, name, value)
    assert f"{cue} alone" in shortcut_caveat(items)


def test_it_says_how_well_the_cue_does():
    items = [
        item(f"{n}", "ab"[n % 2], compression=5.8 * ((n % 2 == 0) != (n < 10)), source="1.png") for n in range(100)
    ]
    assert ": format alone gets 90.0% right, where guessing gets 50.0%. " in shortcut_caveat(items)


@pytest.mark.parametrize("sizes", [(5, 5), (10, 10, 10), (40, 40), (800, 10), (200, 100, 50), (8,) * 30])
def test_none_is_claimed_where_there_is_none(sizes):
    assert sum(shortcut_caveat(web_like(random.Random(seed), sizes)) is not None for seed in range(100)) <= 2


def test_the_frames_of_a_few_films_are_not_many_witnesses():
    films = web_like(random.Random(0), (3, 3))
    frames = [item(f"{n}{f.id}", f.label, unit=f.id, width=f.width, height=f.height) for f in films for n in range(50)]
    assert shortcut_caveat(frames) is None
