import random
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks.faces_quality import labelled_boxes, outcomes, overlap, with_picmill
from picmill.core.errors import RunError, UserError
from picmill.core.reasons import Reason, Unusable
from picmill.demo import drawing
from picmill.images.colours import NEUTRAL
from picmill.images.decode import decode
from picmill.images.prepare import Preparer
from picmill.recipe.pictures import Faces, Pictures
from tests.images.scenes import encoded, stored_in_orientation

CHANCE = random.Random(0)
PORTRAIT = drawing.photo(CHANCE, [drawing.new_look(CHANCE, (90, 60, 40))])


@pytest.fixture(params=["haar", "yunet"])
def crop(request):
    if request.param == "yunet":
        request.getfixturevalue("yunet")
    return lambda data, **settings: Preparer(Pictures(), Faces(detector=request.param, **settings)).prepare(data)


def difference(one, other):
    return np.abs(np.asarray(decode(one.data), int) - np.asarray(decode(other.data), int)).mean()


def test_every_orientation_gives_the_same_crop(crop):
    first, *others = (crop(stored_in_orientation(PORTRAIT, orientation))[0] for orientation in range(1, 9))
    for other in others:
        assert overlap(first.face, other.face) > 0.9
        assert difference(first, other) < 10


def test_the_face_is_found_at_400_and_4000_pixels(crop):
    small, large = (crop(encoded(PORTRAIT.resize((side * 4 // 5, side)), "JPEG"))[0] for side in (400, 4000))
    assert overlap([10 * value for value in small.face], large.face) > 0.85
    assert decode(large.data).size == (224, 224)


def test_a_group_photo_follows_the_keep_setting(crop):
    group = Image.new("RGB", (360, 270), "silver")
    group.paste(PORTRAIT, (0, 40))
    group.paste(ImageOps.scale(PORTRAIT, 1.5), (144, 0))
    data = encoded(group)
    with pytest.raises(Unusable, match="2 faces"):
        crop(data)
    larger, smaller = crop(data, keep="all")
    assert larger.face[0] > 144 > smaller.face[0]
    assert crop(data, keep="largest") == crop(data, min_size=smaller.face[3] + 15) == [larger]


def test_absent_and_small_faces_have_their_reasons(crop):
    for image, reason in ((Image.new("RGB", (200, 200)), Reason.NO_FACE), (PORTRAIT, Reason.TOO_SMALL)):
        with pytest.raises(Unusable) as refusal:
            crop(encoded(image), min_size=150)
        assert refusal.value.reason == reason


def test_a_crop_beyond_the_edge_is_filled_not_stretched(crop):
    pixels = np.asarray(decode(crop(encoded(PORTRAIT), margin=1, size=96)[0].data))
    rows, columns = ((pixels != NEUTRAL).any(axis=(axis, 2)).sum() for axis in (1, 0))
    assert columns / rows == pytest.approx(PORTRAIT.width / PORTRAIT.height, abs=0.04)


def test_alignment_levels_a_tilted_face(crop):
    level, tilted = encoded(PORTRAIT), encoded(PORTRAIT.rotate(12, Image.Resampling.BICUBIC, fillcolor="silver"))
    gaps = [difference(crop(level, align=align)[0], crop(tilted, align=align)[0]) for align in (True, False)]
    assert gaps[0] < gaps[1]


def test_threads_get_the_same_crops():
    prepare = Preparer(Pictures(), Faces(detector="haar")).prepare
    files = [encoded(ImageOps.scale(PORTRAIT, 1 + step / 20)) for step in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(prepare, files)) == list(map(prepare, files))


def test_an_unavailable_detector_says_what_to_do(monkeypatch, tmp_path):
    def offline(*args, **options):
        raise OSError("offline")

    monkeypatch.delenv("PICMILL_FACE_MODEL", raising=False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(RunError, match=r"PICMILL_FACE_MODEL.*haar"):
        Preparer(Pictures(), Faces())
    monkeypatch.setenv("PICMILL_FACE_MODEL", str(tmp_path / "model"))
    with pytest.raises(UserError, match="cannot be read"):
        Preparer(Pictures(), Faces())
    (tmp_path / "model").write_text("something else")
    with pytest.raises(UserError, match="checksum"):
        Preparer(Pictures(), Faces())


@pytest.mark.real_data
def test_one_face_photos_get_the_right_crop(sample, yunet):
    boxes = {path: faces for path, faces in labelled_boxes(sample("wider_faces")).items() if len(faces) == 1}
    counts = outcomes(with_picmill(Faces()), boxes)
    assert counts["one face", "right"] >= 0.9 * len(boxes)
    assert counts["one face", "wrong"] <= 1
