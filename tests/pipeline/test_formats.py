"""Stores that the released versions wrote, made here by their own code from the git history."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import picmill
from tests.product import write_photos
from tests.scenes.drawn import form

RELEASES = {1: "971289a"}


@pytest.fixture(scope="module", params=RELEASES)
def released(request, tmp_path_factory):
    """Runs the released command."""
    archive = subprocess.run(
        ["git", "archive", RELEASES[request.param]], cwd=Path(__file__).parents[2], capture_output=True
    )
    if archive.returncode:
        pytest.skip("the git history is absent")
    code = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(code, filter="data")

    def command(*arguments, check=True):
        line = [sys.executable, "-P", "-m", "picmill", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(code)}
        return subprocess.run(line, env=environment, capture_output=True, text=True, check=check)

    return command


def sides(store):
    return {line["id"]: line["split"] for line in picmill.items("photos", store=store) if line["split"]}


def test_pictures_sides_reviews_models_and_the_bar_carry_over(released, tmp_path):
    photos, store = write_photos(tmp_path / "photos", 25), tmp_path / "store"
    write_photos(photos, 1, colours=["green"])
    released("build", photos, "--store", store)
    forgotten, dropped, *_ = sides(store)
    decisions = {"project": "photos", "decisions": {dropped: {"action": "drop"}}}
    (tmp_path / "review.json").write_text(json.dumps(decisions))
    released("review", "photos", "--apply", tmp_path / "review.json", "--store", store)
    released("forget", "photos", "--id", forgotten, "--yes", "--store", store)
    old = json.loads(released("run", photos, "--preset", "fast", "--store", store, "--json").stdout)
    assert json.loads((store / "picmill.json").read_text()) == {"format": 1}
    before = sides(store)

    assert next(picmill.predict("photos", photos / "red/1.jpg", store=store))["label"] == "red"
    assert picmill.status("photos", store=store)["models"][0]["metrics"]["sentence"] == old["metrics"]["sentence"]
    picmill.forget("photos", ids=[tested := next(key for key in before if before[key] == "test")], store=store)
    del before[tested]
    page = picmill.find_report("photos", store=store).read_text()
    assert "green" in page.partition('class="caveat"')[2][:99] and "were not looked for" in page

    new = picmill.run(write_photos(photos, 5, start=25), store=store, preset="fast")
    assert new["dataset"]["dropped"] == {"forgotten": 2, "reviewed": 1} and new["model"]["promoted"]
    assert before.items() <= sides(store).items()
    picmill.gc("photos", store=store, keep=1)
    picmill.build(write_photos(photos, 5, start=30), store=store)
    assert before.items() <= sides(store).items()
    assert picmill.verify("photos", store=store)["damaged"] == {}
    assert "Upgrade picmill" in released("status", "photos", "--store", store, check=False).stderr


def test_forms_that_were_taken_for_copies_are_forgotten_singly_and_come_back(released, tmp_path):
    photos, store = tmp_path / "photos", tmp_path / "store"
    for label in ("invoice", "claim"):
        (photos / label).mkdir(parents=True)
        for seed in range(20):
            form(label, seed).save(photos / label / f"{seed}.png")
    released("build", photos, "--store", store)
    before = sides(store)
    assert len(before) < 10
    name = min(filter(None, (line["cluster"] for line in picmill.items("photos", store=store))))
    assert len(picmill.forget("photos", ids=[name], store=store)["pictures"]) == 1
    assert name not in str(list(picmill.items("photos", store=store)))
    dataset = picmill.build(photos, store=store)["dataset"]
    assert (dataset["kept"], dataset["splits"]["test"]) == (39, 8)
    assert before.items() - {(name, before.get(name))} <= sides(store).items()


def test_the_kept_store_of_format_1_opens_whole_and_predicts_the_same(tmp_path):
    """It holds generated pictures, two reviews, a forget and two models, whose layers were narrowed to save space.

    `expected.json` is what 0.1.0 printed.
    """
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as files:
        files.extractall(tmp_path, filter="data")
    store, expected = tmp_path / "store", json.loads((tmp_path / "expected.json").read_text())
    status, lines = picmill.status("photos", store=store), list(picmill.items("photos", store=store))
    assert all(old.items() <= new.items() for old, new in zip(expected["items"], lines, strict=True))
    assert (status["current"], status["datasets"]) == (expected["status"]["current"], expected["status"]["datasets"])
    assert [model["forgotten"] for model in status["models"]] == [True, False]
    for version, probabilities in expected["answers"].items():
        (answer,) = picmill.predict("photos", tmp_path / "photos/red/14.png", store=store, version=version)
        assert answer["probabilities"] == pytest.approx(probabilities, abs=1e-4)
    assert picmill.verify("photos", store=store)["damaged"] == {}

    picmill.build(tmp_path / "r.yaml", store=store)
    before, after = (
        sorted((line["id"] or "", line["label"], line["split"], line["reason"]) for line in each)
        for each in (lines, picmill.items("photos", store=store))
    )
    assert before == after and {"reviewed", "forgotten"} <= {reason for *_, reason in after}
