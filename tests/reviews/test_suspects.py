import numpy as np
import pytest

from picmill.reviews.suspects import find_suspects, off_topic
from tests.evaluation.made import item


def blobs(sizes, seed=0):
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return labels, 1 + random.normal(size=(len(sizes), 64))[labels] + random.normal(size=(len(labels), 64))


def flip(labels, seed):
    random, classes, noisy = np.random.default_rng(seed), labels.max() + 1, labels.copy()
    rows = random.choice(len(labels), len(labels) // 10, replace=False)
    noisy[rows] = (labels[rows] + random.integers(1, classes, len(rows))) % classes
    return noisy, set(rows.tolist())


def labelled(labels):
    return [item(str(row), str(label), "train") for row, label in enumerate(labels)]


def test_flipped_labels_rank_first_with_the_right_suggestion():
    labels, features = blobs([150, 100, 30, 20])
    noisy, flipped = flip(labels, seed=1)
    suspects = find_suspects(labelled(noisy), features)
    assert len(suspects) == len(labels)
    assert [s.score for s in suspects] == sorted((s.score for s in suspects), reverse=True)
    assert {int(s.item.id) for s in suspects[: len(flipped)]} == flipped
    assert all(s.suggested == str(labels[int(s.item.id)]) and s.score > 0.5 for s in suspects[: len(flipped)])


def test_one_persons_photos_cannot_vouch_for_each_other():
    labels, features = blobs([60, 60])
    features[:10] = features[0] + 2 * np.random.default_rng(1).normal(size=64)
    labels[:10] = 1
    items = labelled(labels)
    for photo in items[:10]:
        photo.unit = "one person"
    assert {s.item.unit for s in find_suspects(items, features)[:10]} == {"one person"}


@pytest.mark.parametrize("labels", [[], [None] * 30, ["a"] * 30, ["a", "b"]])
def test_data_too_plain_to_judge(labels):
    items, features = [item(str(n), label) for n, label in enumerate(labels)], np.ones((len(labels), 8), np.float16)
    suspects = find_suspects(items, features)
    assert len(suspects) == len(items) and all(0 <= s.score <= 1 for s in suspects)
    assert off_topic(items, features) == []


def test_strays_are_off_topic_even_when_alike_but_a_small_class_is_not():
    labels, features = blobs([200, 200, 12])
    random = np.random.default_rng(1)
    features[:6] = 3 * random.normal(size=64) + random.normal(size=(6, 64))
    features[-12:] = 3 * random.normal(size=64) + random.normal(size=(12, 64))
    found = [int(entry.id) for entry in off_topic(labelled(labels), features)]
    assert set(found[:6]) == set(range(6))
    assert len(found) <= 12 and max(found) < 400


@pytest.mark.real_data
def test_flips_and_strays_in_car_damage(sample):
    from picmill.models.backbones.features import extractor
    from picmill.models.presets import Facts, choose
    from picmill.recipe.model import Model

    files = sorted(sample("car_damage").glob("train/*/*"))
    strays = sorted(sample("wider_faces").rglob("*.jpg"))[:20]
    labels = np.unique([file.parent.name for file in files], return_inverse=True)[1]
    facts = Facts(pictures=len(files), classes=8, side=224, grey=False, faces=False, digits=False)
    backbone = extractor(choose(Model(preset="fast"), facts, gpu=False))
    features = backbone.embed([file.read_bytes() for file in files + strays], exact=False)

    for seed in range(3):
        noisy, flipped = flip(labels, seed)
        top = find_suspects(labelled(noisy), features[: len(files)])[: int(0.15 * len(files))]
        assert len(flipped.intersection(int(s.item.id) for s in top)) >= 0.8 * len(flipped)
    found = [int(entry.id) for entry in off_topic(labelled([*labels, *np.arange(len(strays)) % 8]), features)]
    assert sum(row >= len(files) for row in found) >= len(strays) / 2
    assert sum(row < len(files) for row in found) <= 0.02 * len(files)
