"""The main job and its mistakes, through the installed command."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.product import as_json, command, free_port, write_photos


def lines(*arguments, **options):
    return [json.loads(line) for line in command(*arguments, "--json", **options).stdout.splitlines()]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    write_photos(home / "photos")
    (home / "photos/red/broken.jpg").write_bytes(b"not a picture")
    (home / "photos/red/again.jpg").write_bytes((home / "photos/red/1.jpg").read_bytes())
    return home, as_json("run", "photos", "--preset", "fast", cwd=home)


def test_a_folder_becomes_a_promoted_model_with_every_input_accounted_for(trained):
    home, result = trained
    assert result["dataset"]["found"] == 82
    assert result["dataset"]["dropped"] == {"duplicate": 1, "not_image": 1}
    assert sum(result["dataset"]["splits"].values()) == result["dataset"]["kept"] == 80
    assert result["work"] == {"fetched": 82, "decoded": 81, "embedded": 80}
    assert result["model"]["trained"] and result["model"]["promoted"]
    assert result["metrics"]["verdict"] == "above_baseline"
    assert command("report", "photos", cwd=home).stdout.strip() == result["report"]
    assert result["model"]["version"] in Path(result["report"]).read_text()
    assert "[CURRENT]" in command("status", "photos", cwd=home).stdout


def test_a_second_run_does_nothing(trained):
    home, first = trained
    second = as_json("run", "photos", "--preset", "fast", cwd=home)
    assert second["work"] == {"fetched": 0, "decoded": 0, "embedded": 0}
    assert second["model"] == first["model"] | {"trained": False}


def test_predict_repeats_the_test_score(trained):
    home, result = trained
    labels = {line["source"]: line["label"] for line in lines("items", "photos", cwd=home) if line["split"] == "test"}
    answers = {line["source"]: line for line in lines("predict", "photos", home / "photos", cwd=home)}
    right = [answers[source]["label"] == label for source, label in labels.items()]
    assert sum(right) / len(right) == result["metrics"]["accuracy"]
    assert answers[str(home / "photos/red/broken.jpg")]["error"].startswith("not_image")
    assert sum(answers[next(iter(labels))]["probabilities"].values()) == pytest.approx(1)


def test_the_export_has_every_kept_picture_and_its_source(trained, tmp_path):
    home, _ = trained
    command("export", "dataset", "photos", tmp_path, cwd=home)
    kept = [line for line in lines("items", "photos", cwd=home) if line["status"] == "kept"]
    files = {f"{line['split']}/{line['label']}/{line['id']}.jpg": line["source"] for line in kept}
    with (tmp_path / "sources.csv").open(encoding="utf-8-sig") as table:
        assert {row["file"]: row["source"] for row in csv.DictReader(table)} == files
    assert {Image.open(tmp_path / file).size for file in files} == {(96, 96)}
    assert "not empty" in command("export", "dataset", "photos", tmp_path, cwd=home, code=2).stderr


def test_another_folder_of_the_same_name_is_refused(trained, tmp_path):
    other = write_photos(tmp_path / "photos", 2)
    assert "--name" in command("run", other, cwd=trained[0], code=2).stderr


@pytest.mark.parametrize("arguments", [["--help"], ["status", "photos"], ["predict", "photos", "photos/red/1.jpg"]])
def test_reading_needs_neither_prefect_nor_tensorflow(trained, arguments):
    run = [sys.executable, "-X", "importtime", "-m", "picmill", *arguments]
    done = subprocess.run(run, cwd=trained[0], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"prefect", "tensorflow", "keras"}


def test_each_mistake_gets_one_message_and_its_exit_code(tmp_path, s3):
    def error(*arguments, code, **env):
        told = command(*arguments, code=code, cwd=tmp_path, env=env).stderr
        assert told.count("Error:") == 1
        return told

    (tmp_path / "empty").mkdir()
    write_photos(tmp_path / "single", 10, colours=["red"])
    write_photos(tmp_path / "photos", 15)
    (tmp_path / "bad.yaml").write_text("name: x\nsorces: []")
    portal = {"kind": "portal", "url": f"http://127.0.0.1:{free_port()}/", "images": "a"}
    (tmp_path / "down.yaml").write_text(
        json.dumps({"name": "down", "sources": [portal], "crawl": {"delay": 0, "retries": 0}})
    )
    assert "holds no pictures" in error("run", "empty", code=2)
    assert "only one class (red)" in error("run", "single", code=2)
    assert "Did you mean `sources`" in error("run", "bad.yaml", code=2)
    assert portal["url"] in error("run", "down.yaml", code=1)
    assert "AWS_SECRET_ACCESS_KEY" in error("run", "photos", "--store", s3, code=2, AWS_SECRET_ACCESS_KEY="wrong")
    assert "among the pictures" in error("run", "photos", "--store", "photos/store", code=2)
    assert "It holds down, empty, single" in error("status", "nothing", code=2)
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf"), "PICMILL_CACHE": str(tmp_path / "cache")}
    assert "dinov2-small" in error("run", "photos", code=1, **offline)


def test_the_demo_says_that_it_is_generated_and_finds_the_difference(tmp_path):
    told = command("demo", cwd=tmp_path, env={"PICMILL_FACE_MODEL": "/no/such/file"}).stdout
    assert "generated" in told and "Better than guessing" in told and "picmill predict demo" in told
    reasons = {line["reason"] for line in lines("items", "demo", cwd=tmp_path)}
    assert {"duplicate", "many_faces", "no_face", "corrupt"} <= reasons
