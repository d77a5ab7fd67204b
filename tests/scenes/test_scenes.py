import random
from collections import Counter

import pytest
from PIL import ImageDraw

from picmill.dataset.copies import nearest
from picmill.demo import drawing
from picmill.demo.portal import UNIVERSITIES
from tests.copies.edits import as_jpeg
from tests.copies.shelf import Shelf, pairs, precision_and_recall
from tests.images.scenes import encoded, scene
from tests.product import photo
from tests.scenes.drawn import film, form, shot


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path)


def largest(scenes):
    return max(Counter(filter(None, scenes)).values(), default=1)


@pytest.mark.parametrize("exhaustive", [nearest.EXHAUSTIVE, 200])
def test_films_of_every_length_are_found_among_other_pictures(shelf, monkeypatch, exhaustive):
    monkeypatch.setattr(nearest, "EXHAUSTIVE", exhaustive)
    lengths = [600, 60, 10, *[3] * 10, *[1] * 60]
    _, scenes = shelf.find([as_jpeg(frame) for seed, length in enumerate(lengths) for frame in film(seed, length)])
    truth = [seed for seed, length in enumerate(lengths) for _ in range(length)]
    assert pairs(scenes) == pairs(truth)


def test_two_films_alone_are_two_scenes_and_keep_their_frames(shelf):
    copies, scenes = shelf.find([as_jpeg(frame) for seed in range(2) for frame in film(seed, 50)])
    assert pairs(scenes) == pairs([0] * 50 + [1] * 50)
    assert not pairs(copies)


def test_scenes_do_not_chain_through_a_watermark_a_backdrop_or_a_class(tmp_path):
    def marked(seed):
        image = scene(seed, (160, 120))
        ImageDraw.Draw(image).rectangle((0, 90, 160, 120), "navy")
        ImageDraw.Draw(image).text((10, 30), "STOCK", "white", font_size=44, stroke_width=2, stroke_fill="black")
        return image

    def staged(seed):
        chance, image = random.Random(seed), scene("backdrop", (160, 120))
        image.paste(scene(seed, (80, 70)), (chance.randint(20, 60), chance.randint(10, 40)))
        return image

    for make in (marked, staged, lambda seed: photo(("red", "blue")[seed % 2], seed)):
        for count in (20, 120):
            _, scenes = Shelf(tmp_path / f"{id(make)}-{count}").find([as_jpeg(make(seed)) for seed in range(count)])
            assert largest(scenes) <= 3


@pytest.mark.parametrize("count", [60, 200])
def test_many_things_of_a_few_kinds_are_not_a_few_scenes(shelf, count):
    chance, hair = random.Random(0), list(UNIVERSITIES.values())
    faces = [drawing.photo(chance, [drawing.new_look(chance, hair[n % 3])]) for n in range(count)]
    assert largest(shelf.find([as_jpeg(face) for face in faces])[1]) < 15


def test_a_recipe_can_turn_scenes_off(tmp_path):
    files = [as_jpeg(frame) for seed in range(6) for frame in film(seed, 3)]
    assert not any(Shelf(tmp_path, split={"scenes": False}).find(files)[1])


@pytest.mark.parametrize("count", [2, 30])
@pytest.mark.parametrize("save", [encoded, as_jpeg])
def test_forms_on_one_template_are_no_copies_but_a_smaller_file_of_one_is(shelf, count, save):
    forms = [form(template, seed) for template in ("invoice", "claim") for seed in range(count)]
    copies, _ = shelf.find([*map(save, forms), as_jpeg(forms[1].resize((200, 267)), 80)])
    assert pairs(copies) == {(1, len(forms))}


@pytest.mark.parametrize("shake", [0, 1, 4])
def test_shots_from_a_fixed_camera_are_one_scene_and_no_copies(shelf, shake):
    copies, scenes = shelf.find([as_jpeg(shot(n, n % 2, shake), (85, 92)[n % 3 == 0]) for n in range(40)])
    assert not pairs(copies)
    assert largest(scenes) == 40


@pytest.mark.real_data
def test_real_frames_are_found(shelf, sample):
    paths = sorted(sample("video_frames").rglob("*.jpg"))
    copies, scenes = shelf.find([path.read_bytes() for path in paths])
    assert precision_and_recall(scenes, [path.name.rpartition("_")[0] for path in paths])[1] > 0.9
    assert largest(scenes) <= 0.02 * len(paths)
    assert len({name or path for name, path in zip(copies, paths, strict=True)}) > 0.95 * len(paths)
