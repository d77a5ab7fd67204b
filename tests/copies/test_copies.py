import os
import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from picmill.dataset.copies.clusters import gather
from picmill.dataset.copies.pairs import Judge
from tests.copies.edits import EDITS, as_jpeg
from tests.copies.shelf import Shelf, pairs, precision_and_recall
from tests.images.scenes import encoded, scene


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path / "store")


@pytest.fixture(scope="module")
def album():
    """Three scenes for each edit, each followed by its edited copy."""
    chance = random.Random(0)
    scenes = [(scene(seed), edit) for seed, edit in enumerate(EDITS * 3)]
    return [as_jpeg(each, 70) for image, edit in scenes for each in (image, edit(image, chance))]


def found(shelf, files):
    return shelf.find(files)[0]


@pytest.fixture
def tested(monkeypatch):
    """The pairs that are put to the test."""
    seen, copies = [], Judge.verdicts
    monkeypatch.setattr(Judge, "verdicts", lambda judge, asked: seen.extend(asked) or copies(judge, asked))
    return seen


def test_every_edit_is_seen_through(shelf, album):
    assert pairs(found(shelf, album)) == {(place, place + 1) for place in range(0, len(album), 2)}


def test_without_near_only_the_same_pixels_are_copies(tmp_path):
    image, shelf = scene(0), Shelf(tmp_path, copies={"near": False})
    assert pairs(found(shelf, [encoded(image), encoded(image, "BMP"), as_jpeg(image)])) == {(0, 1)}


def test_a_shared_watermark_and_frame_make_no_copies(shelf):
    files = []
    for seed in range(12):
        image = scene("frame", (270, 240))
        image.paste(scene(seed), (15, 15))
        ImageDraw.Draw(image).text((30, 80), "STOCK", "white", font_size=64, stroke_width=2, stroke_fill="black")
        files.append(as_jpeg(image))
    assert not pairs(found(shelf, files))


@pytest.mark.parametrize("place", [(75, 50), (10, 70)])
def test_a_shared_backdrop_makes_no_copies(shelf, place):
    files = []
    for seed in range(8):
        image = scene("backdrop")
        image.paste(scene(seed).crop((0, 0, 90, 110)), place)
        files.append(as_jpeg(image))
    assert not pairs(found(shelf, files))


def test_tiny_and_plain_pictures_are_copies_only_when_nearly_identical(shelf):
    def stroke(slant, colour):
        image = Image.new("RGB", (112, 112))
        ImageDraw.Draw(image).line((56 + slant, 12, 56 - slant, 100), colour, 12)
        return image.reduce(4)

    files = [encoded(stroke(slant, colour)) for slant in (4, 8, 12) for colour in ("white", "yellow")]
    assert pairs(found(shelf, [as_jpeg(stroke(4, "white"), 95), *files])) == {(0, 1)}


def test_a_panning_film_is_one_scene_and_not_one_cluster(shelf):
    wide = Image.new("RGB", (1440, 180))
    for seed in range(6):
        wide.paste(scene(seed), (240 * seed, 0))
    names, scenes = shelf.find([as_jpeg(wide.crop((left, 0, left + 240, 180))) for left in range(0, 1200, 40)])
    assert not pairs(names)
    assert set(scenes) == {scenes[0]} != {None}


def test_very_many_copies_of_one_picture_are_one_cluster(shelf):
    image = scene(0, (120, 90))
    names = found(shelf, [as_jpeg(image.resize((100 + step, 90))) for step in range(100)])
    assert len(set(names)) == 1
    assert names[0]


def test_steps_give_what_one_build_gives_and_test_no_pair_twice(shelf, tmp_path, album, tested):
    files = random.Random(0).sample(album, len(album))
    shelf.find(files[:30])
    tested.clear()
    later = shelf.add(files[30:])
    grown = shelf.relating.relations()
    assert tested
    assert all(set(pair) & set(later) for pair in tested)
    fresh = Shelf(tmp_path / "fresh")
    fresh.add(album)
    assert fresh.relating.relations() == grown
    parts = set(shelf.matches.parts())
    assert shelf.relating.relations() == grown
    assert set(shelf.matches.parts()) == parts


def test_rows_that_mention_a_forgotten_picture_can_go(shelf, album, tested):
    ids = shelf.add(album)
    before = shelf.clusters()
    shelf.prepared.rewrite(lambda row: row["id"] in ids[:2])
    shelf.matches.rewrite(lambda row: ids[0] in str(row))
    tested.clear()
    assert shelf.clusters() == {key: name for key, name in before.items() if key not in ids[:2]}
    assert len(tested) < 5
    assert ids[0] not in str(shelf.matches.parts())


def test_signatures_and_overlays_do_not_depend_on_the_processor():
    script = """
import hashlib
from picmill.dataset.copies import align, keypoints, overlay
from picmill.dataset.copies.looks import describe
from tests.images.scenes import scene
digest = hashlib.sha256()
for seed in range(6):
    images = [scene(seed).convert("L").rotate(angle) for angle in (0, 20)]
    points = [keypoints.sign(image) for image in images]
    fit = align.align(*points)
    both = overlay.overlay(*images, fit, 120)
    for array in (describe([scene(seed), *images]), *points, fit, *both.laid(both.best_nudge())):
        digest.update(array.tobytes())
print(digest.hexdigest())
"""
    old = {"OPENCV_CPU_DISABLE": "AVX2,AVX512-SKX", "OPENCV_IPP": "disabled", "OPENBLAS_CORETYPE": "Nehalem"}
    old["NPY_DISABLE_CPU_FEATURES"] = "X86_V3 X86_V4"
    one, other = (subprocess.check_output([sys.executable, "-c", script], env=os.environ | env) for env in ({}, old))
    assert one == other


@given(st.sets(st.tuples(*[st.sampled_from("abcdefghijkl")] * 2).filter(lambda pair: pair[0] < pair[1])))
def test_clusters_are_apart_and_lie_within_two_steps_of_a_centre(links):
    def step(keys):
        return keys.union(*(link for link in links if keys & set(link)))

    clusters = gather(links, lambda asked: set(asked) & links)
    assert sorted(clusters) == sorted(gather(sorted(links, reverse=True), lambda asked: set()))
    assert len(set().union(*clusters)) == sum(map(len, clusters))
    assert all(any(set(members) <= step(step({key})) for key in members) for members in clusters)
    assert all(set(link) & set().union(*clusters) for link in links)


@pytest.mark.real_data
def test_edited_copies_of_real_photos(shelf, sample):
    paths = sorted(sample("edited_copies").rglob("*.jpg"))
    names = found(shelf, [path.read_bytes() for path in paths])
    precision, recall = precision_and_recall(names, [path.name.partition("_")[0] for path in paths])
    assert precision >= 0.99
    assert recall >= 0.95


@pytest.mark.real_data
def test_different_people_are_not_merged(shelf, sample):
    paths = sorted(sample("lfw_people").rglob("*.jpg"))
    assert pairs(found(shelf, [path.read_bytes() for path in paths])) <= pairs([path.parent for path in paths])
