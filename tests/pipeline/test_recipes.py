"""The shipped recipes, run as written on small generated stand-ins for their data."""

import io
import json
import struct
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image, ImageOps

import picmill
from picmill.core.errors import UserError
from picmill.demo.portal import serve_portal
from picmill.sources import apis
from tests.models.drawn import scan, shapes
from tests.product import PICMILL, as_json, photo, recipe_for, wait_until, write_photos
from tests.servers import Commons, Engines


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def template(name, **sections):
    recipe = yaml.safe_load(picmill.init(name).read_text())
    return recipe | {key: recipe.get(key, {}) | value for key, value in sections.items()}


def test_contest_with_the_original_settings():
    original = {"detector": "haar", "margin": 0, "size": 100, "search_size": 4096}
    recipe = template("contest", crawl={"delay": 0}, faces=original, model={"network": "original-contest"})
    recipe["classes"] = {"min_years": 2, "min_images": 10}
    with serve_portal([2023, 2024], universities=2) as portal:
        recipe["sources"][0]["url"] = portal.url
        assert picmill.dry_run(recipe)["sources"][0]["found"] == 72
        assert picmill.run(recipe)["model"]["title"] == "original-contest"
    assert list(Path(".picmill/projects/contest/logs").rglob("events.out.tfevents.*"))


def test_car_damage_from_keywords_to_a_model():
    recipe = template("car-damage", crawl={"delay": 0}, model={"preset": "fast"})
    search = recipe["sources"][0]
    with Engines({keywords[0]: 18 for keywords in list(search["classes"].values())[:2]}) as engines:
        search["classes"] = dict(list(search["classes"].items())[:2])
        result = picmill.run(recipe | {"sources": [search | {"endpoint": engines.url()}]})
    kept = [line for line in picmill.items("car-damage") if line["status"] == "kept"]
    assert result["model"]["trained"] and len(kept) == 16
    assert all(line["licence"] and line["author"] and line["width"] >= 200 for line in kept)


def test_car_damage_finishes_within_the_limits_of_commons():
    # With so short a max_wait, a Retry-After of 600 fails the test at once and does not stall it.
    crawl = {"delay": 0, "contact": "tests@example.org", "max_wait": 5}
    recipe = template("car-damage", crawl=crawl, model={"preset": "fast"})
    classes = recipe["sources"][0]["classes"]
    sizes = [(240, 240), (800, 600), (1280, 960), (4000, 3000), (1000, 750), (640, 480), (500, 375), (300, 400)]
    files = {first: sizes for first, _ in classes.values()} | {second: [(900, 600)] for _, second in classes.values()}
    with Commons(files, busy_every=6) as site:
        recipe["sources"] = [source | {"endpoint": site.url(), "count": 6} for source in recipe["sources"]]
        picmill.build(recipe)
    lines = list(picmill.items("car-damage"))
    kept = [line for line in lines if line["status"] == "kept"]
    assert site.refused == [] and {line["reason"] for line in lines} <= {None, "duplicate"}
    assert Counter(line["label"] for line in kept) == dict.fromkeys(classes, 8)
    assert all(line["licence"] and line["author"] for line in kept)


def test_car_damage_asks_for_a_contact_before_any_request(monkeypatch):
    with Commons({}) as site:
        monkeypatch.setattr(apis, "COMMONS", site.url("/w/api.php"))
        monkeypatch.setattr(apis, "OPENVERSE", site.url("/v1/images/"))
        with pytest.raises(UserError, match=r"crawl: \{contact: "):
            picmill.build(picmill.init("car-damage"))
    assert site.log == []


def test_expressions_takes_its_classes_and_splits_from_the_table():
    faces, rows = shapes(150, size=(48, 48)), ["emotion,pixels,Usage"]
    for number, (picture, label) in enumerate(zip(faces.pictures, faces.labels, strict=True)):
        pixels = " ".join(map(str, Image.open(io.BytesIO(picture)).convert("L").tobytes()))
        rows.append(f"{label},{pixels},{['PrivateTest', 'PublicTest', 'Training', 'Training'][number % 4]}")
    Path("fer2013.csv").write_text("\n".join(rows))
    result = picmill.build(picmill.init("expressions"))
    assert result["dataset"]["splits"]["test"] == 38
    assert {line["label"] for line in picmill.items("expressions")} == {"angry", "disgust", "fear"}


def test_ages_cross_validates_over_the_adience_folds():
    for fold in range(5):
        rows = ["user_id\toriginal_image\tface_id\tage"]
        for n in range(12):
            colour, age = [("red", "(4, 6)"), ("blue", "(60, 100)")][n % 2]
            file = Path(f"adience/faces/u{fold}/coarse_tilt_aligned_face.{12 * fold + n}.{n}.jpg")
            file.parent.mkdir(parents=True, exist_ok=True)
            photo(colour, 12 * fold + n).save(file)
            rows.append(f"u{fold}\t{n}.jpg\t{12 * fold + n}\t{age}")
        Path(f"adience/fold_{fold}_data.txt").write_text("\n".join(rows))
    result = picmill.run(template("ages", model={"preset": "fast", "cross_validate": True}))
    assert result["dataset"]["splits"]["test"] == 12
    report = Path(result["report"]).read_text().lower()
    assert "one-off" in report and "5 folds" in report


def test_handwriting_draws_a_glyph_for_a_scan():
    chance = np.random.default_rng(0)
    Path("mnist").mkdir()
    for name, count in (("train", 300), ("t10k", 30)):
        labels = [n % 2 * 7 for n in range(count)]
        digits = [
            scan(str(label), (28, 28), (7, 0), 24, 0, 255).rotate(chance.uniform(-25, 25), Image.Resampling.BILINEAR)
            for label in labels
        ]
        header = struct.pack(">4I", 2051, count, 28, 28)
        Path(f"mnist/{name}-images-idx3-ubyte").write_bytes(header + b"".join(digit.tobytes() for digit in digits))
        Path(f"mnist/{name}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, count) + bytes(labels))
    result = picmill.run(template("handwriting", split={"keep_leaks": True}, model={"epochs": 12}))
    assert result["metrics"]["accuracy"] > 0.9 and 0 < result["metrics"]["mse"] < 0.05
    assert "leaks" in result["metrics"]["sentence"]
    scan("7").save("dark.jpg")
    ImageOps.invert(scan("0")).save("light.png")
    answers = list(picmill.predict("handwriting", ["dark.jpg", "light.png"]))
    assert [answer["label"] for answer in answers] == ["7", "0"]
    assert {file.name for file in Path("glyphs").iterdir()} == {
        "dark.glyph.png",
        "light.glyph.png",
        "before-and-after.png",
    }


@pytest.mark.parametrize("damaged", [False, True])
def test_a_killed_training_resumes_from_the_store_or_starts_again(tmp_path, damaged):
    model = {"network": "original-contest", "epochs": 15}
    Path("r.yaml").write_text(json.dumps(recipe_for(write_photos(tmp_path / "photos", 30), model=model)))
    with subprocess.Popen([PICMILL, "run", "r.yaml"]) as process:
        wait_until(lambda: list(Path(".picmill/projects/photos/checkpoints").rglob("work.tar")))
        process.kill()
    if damaged:
        (saved,) = Path(".picmill/projects/photos/checkpoints").rglob("work.tar")
        saved.write_bytes(saved.read_bytes()[:100_000])
    result = picmill.run("r.yaml")
    assert ("Training resumed after epoch" in Path(result["report"]).read_text()) != damaged
    assert as_json("verify", "photos")["damaged"] == {}
    assert not list(Path(".picmill/projects/photos/checkpoints").rglob("work.tar"))
