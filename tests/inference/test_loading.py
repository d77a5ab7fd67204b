"""A model is whole: from the store or from a file, and for a picture in any form, it gives the same answer."""

import io
import json
import os
import random
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from PIL import ExifTags, Image

import picmill
from picmill.demo import drawing
from picmill.inference.folder import About
from picmill.models.export import formats
from picmill.models.export.packing import PACKED
from picmill.recipe.pictures import Faces, Pictures
from tests.models.drawn import encoded, scan
from tests.product import command, photo, recipe_for, write_photos
from tests.scenes.drawn import form

HAIR = {"dark": (30, 22, 18), "fair": (225, 190, 110)}
KINDS = ("photos", "faces", "glyphs")


def portrait(hair, seed, people=1):
    chance = random.Random(f"{hair}{seed}")
    return drawing.photo(chance, [drawing.new_look(chance, HAIR[hair]) for _ in range(people)])


def digit(text, seed):
    return scan(text, (70, 70), (18, 8), 40).rotate(np.random.default_rng(seed).uniform(-20, 20), fillcolor=235)


NEW = {"photos": photo("red", 99), "faces": portrait("fair", 99), "glyphs": scan("7")}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A frozen model, a network on face crops with 12 views, and one that draws; each with two exports."""
    home = tmp_path_factory.mktemp("models")
    write_photos(home / "photos", 30)
    for kind, draw, labels in (("faces", portrait, HAIR), ("glyphs", digit, "07")):
        for label in labels:
            (home / kind / label).mkdir(parents=True)
            for seed in range(30):
                draw(label, seed).save(home / kind / label / f"{seed}.png")
    sections = {
        "photos": {"model": {"preset": "fast", "size": 64}},
        "faces": {
            "faces": {"detector": "haar", "keep": "all"},
            "model": {"method": "scratch", "size": 24, "epochs": 8},
        },
        "glyphs": {"model": {"task": "glyphs", "epochs": 12, "batch": 8}, "split": {"keep_leaks": True}},
    }
    for kind in KINDS:
        picmill.run(recipe_for(home / kind, name=kind, **sections[kind]), store=home / "store")
        model = picmill.load(kind, store=home / "store")
        for suffix in ("keras", "onnx"):
            formats.write(model.folder, home / f"{kind}.{suffix}")
        NEW[kind].save(home / f"{kind}.png")
    return home


def plain(line):
    return {key: value for key, value in line.items() if key not in ("source", "probabilities", "glyph", "warning")}


@pytest.mark.parametrize("kind", KINDS)
def test_every_form_of_a_picture_and_of_a_model_gives_one_answer(home, kind, tmp_path):
    file = home / f"{kind}.png"
    (expected,) = picmill.predict(kind, file, store=home / "store", output=tmp_path)
    assert expected["label"] == {"photos": "red", "faces": "fair", "glyphs": "7"}[kind]
    assert ("face" in expected, "glyph" in expected) == (kind == "faces", kind == "glyphs")
    for name in (kind, home / f"{kind}.keras", home / f"{kind}.onnx"):
        model = picmill.load(name, store=home / "store")
        forms = [file, str(file), file.read_bytes(), io.BytesIO(file.read_bytes()), Image.open(file)]
        lines = [*model.predict(forms), model.predict(np.asarray(NEW[kind].convert("RGB")))]
        assert len(lines) == 6 and lines[0]["source"] == str(file)
        for line in lines:
            assert line.keys() == expected.keys() and plain(line) == plain(expected)
            assert line["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-3)


def test_an_image_is_turned_as_its_file_is_and_is_left_usable(home):
    model, tags = picmill.load(home / "photos.onnx"), Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    file = io.BytesIO()
    NEW["photos"].transpose(Image.Transpose.ROTATE_90).save(file, "PNG", exif=tags)
    image = Image.open(file)
    upright, turned, *again = model.predict([NEW["photos"], *[image] * 8])
    assert again == [turned] * 7
    assert turned["probabilities"] == pytest.approx(upright["probabilities"], abs=1e-6)
    assert image.getpixel((0, 0)) and image.getexif()[ExifTags.Base.Orientation] == 6


def test_a_list_has_one_answer_for_each_picture_whatever_it_holds(home):
    model = picmill.load(home / "faces.onnx")
    two, none, text = model.predict([portrait("dark", 98, people=2), NEW["photos"], b"text"])
    assert len(two["other_faces"]) == 1 and two["other_faces"][0]["face"] != two["face"]
    assert none["error"].startswith("no_face") and text["error"].startswith("not_image")
    assert model.predict([]) == []


@pytest.mark.parametrize(
    ("given", "told"),
    [
        (np.zeros((8, 8, 3)), "must be uint8"),
        (np.zeros((2, 8, 8, 3), np.uint8), "as a list"),
        ("https://example.invalid/a.jpg", "There is no file"),
        (io.StringIO("text"), "binary mode"),
        (None, "NoneType is no picture"),
    ],
)
def test_what_is_no_picture_is_named(home, given, told):
    with pytest.raises(picmill.UserError, match=told):
        picmill.load("photos", store=home / "store").predict(given)


@pytest.mark.parametrize("name", ["photos", "photos.onnx", "glyphs.keras"])
def test_threads_that_share_a_model_get_their_own_answers(home, name):
    model = picmill.load(home / name if "." in name else name, store=home / "store")
    pictures = [encoded(photo(colour, seed)) for colour in ("red", "green") for seed in range(100, 112)]
    expected = [line["probabilities"] for line in model.predict(pictures)]
    with ThreadPoolExecutor(8) as pool:
        found = [line["probabilities"] for line in pool.map(model.predict, pictures * 3)]
    assert found == [pytest.approx(each, abs=1e-4) for each in expected * 3]


@pytest.mark.parametrize("kind", KINDS)
def test_an_onnx_file_needs_no_store_no_tensorflow_and_no_prefect(home, kind, tmp_path):
    program = """
import sys, picmill
print(picmill.load(sys.argv[1]).predict(sys.argv[2])["unfamiliar"], *{"tensorflow", "keras", "prefect"} & set(sys.modules))
"""  # noqa: E501
    line = [sys.executable, "-c", program, home / f"{kind}.onnx", home / f"{kind}.png"]
    variables = os.environ | {"PICMILL_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(line, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.stdout in ("False\n", "True\n"), done.stderr
    assert not (tmp_path / ".picmill").exists()


@pytest.mark.parametrize("kind", KINDS)
def test_other_programs_still_get_one_input_and_one_output(home, kind):
    session = onnxruntime.InferenceSession(home / f"{kind}.onnx")
    about = json.loads(session.get_modelmeta().custom_metadata_map["picmill.json"])
    (output,) = session.run(None, {"pictures": np.zeros((3, about["size"], about["size"], 3), np.float32)})
    assert output.shape == ((3, 28, 28) if kind == "glyphs" else (3, 2))


def test_the_face_detector_travels_with_the_model(yunet, tmp_path, monkeypatch):
    about = About(name="faces", version="0", pictures=Pictures(), faces=Faces(detector="yunet"))
    about.write(tmp_path)
    monkeypatch.setenv("PICMILL_FACE_MODEL", str(tmp_path / "nowhere"))
    assert About.read(tmp_path).preparer(tmp_path).prepare(encoded(NEW["faces"]))[0].face


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            if (data := change(name, old.read(name))) is not None:
                new.writestr(name, data)
    return target


@pytest.mark.parametrize(
    "layer",
    [
        {"module": "keras.layers", "class_name": "Lambda", "config": {}},
        {"module": "keras.layers", "class_name": "TFSMLayer", "config": {}},
        {"module": "keras.utils", "class_name": "function", "config": "get_file"},
        {"module": "planted", "class_name": "Layer", "config": {}},
        {"module": "keras.layers", "class_name": "Dense", "config": {"activation": {"class_name": "__lambda__"}}},
    ],
)
def test_a_keras_file_that_names_code_is_refused_before_keras_sees_it(home, tmp_path, monkeypatch, layer):
    def change(name, data):
        if name != "config.json":
            return data
        config = json.loads(data)
        config["config"]["layers"].append(layer)
        return json.dumps(config)

    (tmp_path / "planted.py").write_text("open(__file__ + '.ran', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(picmill.UserError, match="could run code"):
        picmill.load(rewritten(home / "glyphs.keras", tmp_path / "model.keras", change))
    assert not (tmp_path / "planted.py.ran").exists()


def test_a_file_that_cannot_be_loaded_says_what_to_do(home, tmp_path):
    def without(*names):
        return lambda name, data: None if name in names else data

    def half(name):
        data = (home / name).read_bytes()
        (tmp_path / name).write_bytes(data[: len(data) // 2])
        return tmp_path / name

    keras = home / "glyphs.keras"
    cases = {
        rewritten(keras, tmp_path / "released.keras", without(PACKED)): "0.1.0.*Export the same model again",
        rewritten(keras, tmp_path / "foreign.keras", without(PACKED, "picmill.json")): "not exported by picmill",
        rewritten(keras, tmp_path / "light.keras", without("model.weights.h5")): "damaged",
        half("glyphs.keras"): "damaged",
        half("glyphs.onnx"): "damaged",
        tmp_path / "model.tflite": "loads .keras and .onnx",
        tmp_path / "absent.onnx": "There is no file",
    }
    for file, told in cases.items():
        with pytest.raises(picmill.UserError, match=told):
            picmill.load(file)


def test_the_command_writes_a_table_copies_and_explanations_and_overwrites_nothing(home, tmp_path):
    inbox = tmp_path / "inbox"
    for folder, seed in (("a", 200), ("b", 201)):
        (inbox / folder).mkdir(parents=True)
        photo("red", seed).save(inbox / folder / "=same.jpg")
    NEW["faces"].save(inbox / "person.png")
    (inbox / "broken.jpg").write_text("text")
    options = "--store", home / "store", "--csv", "t.csv", "--sort", "inbox/sorted", "--explain", "inbox/why"
    first = command("predict", "photos", "inbox", *options, cwd=tmp_path).stdout
    assert "inbox/person.png: none of these" in first
    written = {file: file.read_bytes() for file in inbox.rglob("*") if file.is_file()}
    copies = {file: data for file, data in written.items() if "sorted" in file.parts}
    assert sorted(file.parent.name for file in copies) == ["none of these", "red", "red"]
    assert set(copies.values()) == {
        (inbox / name).read_bytes() for name in ("a/=same.jpg", "b/=same.jpg", "person.png")
    }

    again = command("predict", "photos", "inbox", *options, "--json", cwd=tmp_path).stdout
    assert {file: file.read_bytes() for file in inbox.rglob("*") if file.is_file()} == written
    lines = [line for line in map(json.loads, again.splitlines()) if "label" in line]
    assert len({line["explanation"] for line in lines}) == 3
    assert all(Image.open(tmp_path / line["explanation"]).width > 600 for line in lines)
    assert [each["label"] for each in next(line for line in lines if not line["unfamiliar"])["similar"]] == ["red"] * 4
    header, *rows = (tmp_path / "t.csv").read_text().splitlines()
    assert header.endswith('"p(blue)","p(red)"') and len(rows) == 4 and any("not_image" in row for row in rows)

    (tmp_path / "labels.csv").write_text("file,label\n")
    told = command("predict", home / "photos.onnx", inbox, "--csv", tmp_path / "labels.csv", code=2).stderr
    assert "not an earlier table" in told and (tmp_path / "labels.csv").read_text() == "file,label\n"


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_model_explains_itself_but_looks_up_no_face(home, kind, tmp_path):
    file, places = home / f"{kind}.png", {"explain": tmp_path, "output": tmp_path}
    (stored,) = picmill.predict(kind, file, store=home / "store", **places)
    (exported,) = picmill.predict(home / f"{kind}.onnx", file, **places)
    assert len(stored["similar"]) == (0 if kind == "faces" else 4) and "similar" not in exported
    assert all(0 <= start <= 0.5 for start in exported["region"][:2]) and Image.open(exported["explanation"])


def test_new_forms_on_a_known_template_are_familiar(tmp_path):
    for label in ("invoice", "claim"):
        (tmp_path / "forms" / label).mkdir(parents=True)
        for seed in range(40):
            form(label, seed).save(tmp_path / "forms" / label / f"{seed}.png")
    picmill.run(tmp_path / "forms", store=tmp_path / "store", preset="fast")
    new = [form(label, seed) for label in ("invoice", "claim") for seed in range(100, 120)]
    *known, other = picmill.load("forms", store=tmp_path / "store").predict([*new, NEW["photos"]])
    assert sum(line["unfamiliar"] for line in known) <= 2 and other["unfamiliar"]
