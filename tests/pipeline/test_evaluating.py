"""A finished model on new pictures."""

import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
import yaml
from PIL import Image

import picmill
from tests.product import as_json, command, photo, recipe_for, write_photos


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def sources(store, *sides):
    return [Path(line["source"]) for line in picmill.items("photos", store=store) if line["split"] in sides]


def put(folder, path, edit=None):
    """A copy in the folder of its class, edited and saved again if `edit` is given."""
    label = next(part for part in path.parts if part in ("red", "blue"))
    (folder / label).mkdir(parents=True, exist_ok=True)
    target = folder / label / f"copy-{len(list((folder / label).iterdir()))}.jpg"
    return edit(Image.open(path)).save(target, quality=70) if edit else shutil.copy(path, target)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Each training picture is of a person of its own."""
    root = tmp_path_factory.mktemp("trained")
    for colour in ("red", "blue"):
        for seed in range(20):
            (person := root / "photos" / colour / f"{colour}{seed}").mkdir(parents=True)
            photo(colour, seed, 200).save(person / "1.jpg", quality=90)
    picmill.run(recipe_for(root / "photos", model={"preset": "fast", "ordered": ["red", "blue"]}), store=root / "store")
    return root / "store"


@pytest.fixture
def store(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "store")


def test_only_new_pictures_are_scored_and_nothing_is_kept(store, tmp_path):
    new, scratch, learnt = tmp_path / "new", tmp_path / "scratch", sources(store, "train")
    write_photos(new / "train", 8, start=100)
    write_photos(new / "test", 2, start=200, colours=["red", "green"])
    (new / "test/red").rename(new / "test/Red")
    shutil.copy(new / "train/blue/100.jpg", new / "train/blue/again.jpg")
    (new / "train/blue/cut.jpg").write_bytes((new / "train/blue/101.jpg").read_bytes()[:700])
    put(new / "train", sources(store, "val")[0])
    put(new / "train", learnt[0], lambda picture: picture.resize((150, 150)))
    put(new / "test", learnt[1], lambda picture: picture.crop((10, 10, 190, 190)))
    (person := new / "train" / Path(*learnt[2].parts[-3:-1])).mkdir()
    photo(person.parent.name, 300).save(person / "another day.jpg")
    scratch.mkdir()
    before = contents(store)

    result = as_json("evaluate", "photos", new, "--store", store, env={"TMPDIR": str(scratch)})

    assert contents(store) == before and not list(scratch.rglob("*.pack"))
    assert (result["seen"], result["related"]) == (3, 1)
    assert result["pictures"]["dropped"] == {"seen": 3, "related": 1, "duplicate": 1, "corrupt": 1}
    assert result["pictures"]["classes"] == {"blue": 8, "green": 2, "red": 10}
    assert "every side is scored" in result["pictures"]["notes"][-1]
    metrics = result["metrics"]
    assert metrics["accuracy"] == 0.9 and metrics["interval"][0] < 0.9 < metrics["interval"][1]
    assert "green" in metrics["caveats"]["untrained"] and "“Red” as “red”" in metrics["caveats"]["letter_case"]
    assert "no_groups" in metrics["caveats"] and "unchecked" not in metrics["caveats"]
    page = Path(result["report"]).read_text()
    assert all(words in page for words in ("most similar training pictures", "One-off accuracy", 'id="confidence"'))
    assert not any(words in page for words in ("gate", "Leak audit", "Trained in", "test split"))


def test_forgotten_pictures_stay_out_and_forgetting_clears_the_reports(store, tmp_path):
    new, (gone, known, later, *_) = write_photos(tmp_path / "new", 3, 100, ["red"]), sources(store, "train")
    put(new, gone)
    Image.open(gone).save(new / "red/same pixels.png")
    put(new, known, lambda picture: picture.resize((150, 150)))
    picmill.forget("photos", urls=[str(gone)], store=store)
    picmill.gc("photos", store=store, keep=1)

    first = picmill.evaluate("photos", new, store=store)
    assert first["pictures"]["dropped"] == {"forgotten": 2, "seen": 1}
    assert first["metrics"]["verdict"] == "inconclusive" and "forgotten" in first["metrics"]["caveats"]["unchecked"]
    second = picmill.evaluate("photos", write_photos(tmp_path / "other", 1, 200), store=store)
    reports = {Path(first["report"]), Path(second["report"])}
    assert len(reports) == 2 and all(map(Path.exists, reports))
    picmill.forget("photos", urls=[str(later)], store=store)
    assert not any(map(Path.exists, reports))


def test_pictures_that_cannot_give_a_score_are_explained(store, tmp_path):
    put(tmp_path / "old", sources(store, "train")[0])
    write_photos(tmp_path / "other", 2, colours=["green"])
    for folder, words in {
        "old": "No picture is left to score. Left out: 1 picture that the model learnt from",
        "other": "knows none of the classes of these pictures: green. Its own are blue, red",
        "other/green": "These pictures have no classes",
    }.items():
        with pytest.raises(picmill.UserError, match=words):
            picmill.evaluate("photos", tmp_path / folder, store=store)


def test_a_model_of_format_1_and_its_export(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as files:
        files.extractall(tmp_path, filter="data")
    store, file, new = tmp_path / "store", tmp_path / "model.keras", write_photos(tmp_path / "new", 3, start=100)
    learnt = [tmp_path.joinpath(*path.parts[-3:]) for path in sources(store, "train")]
    put(new, learnt[0])
    Image.open(learnt[1]).save(new / learnt[1].parent.name / "same pixels.bmp")
    put(new, tmp_path.joinpath(*sources(store, "test")[0].parts[-3:]))
    command("export", "model", "photos", file, "--store", store)
    packed = zipfile.ZipFile(io.BytesIO(zipfile.ZipFile(file).read("picmill.zip"))).read("learnt.json").decode()
    assert not any(line["id"][:12] in packed for line in picmill.items("photos", store=store) if line["id"])
    before = contents(store)

    told = command("evaluate", file, new, cwd=new).stdout
    assert "Found 9 and scored 7." in told and "Dropped  2  seen" in told and "Edited copies, scenes" in told
    assert not (new / ".picmill").exists()
    at_home = picmill.evaluate(file, new, store=store)
    caveats = at_home["metrics"]["caveats"]
    assert at_home["seen"] == 2 and "tested_before" in caveats and "unchecked" not in caveats
    assert contents(store) == before


@pytest.mark.slow
def test_a_refit_knows_its_test_split(tmp_path):
    photos, store = write_photos(tmp_path / "photos", 20), tmp_path / "store"
    picmill.run(recipe_for(photos, gate={"refit": True}), store=store)
    (recipe := tmp_path / "new.yaml").write_text(yaml.safe_dump(recipe_for(write_photos(photos, 2, start=20))))
    result = as_json("evaluate", "photos", recipe, "--store", store)
    assert (result["seen"], result["pictures"]["scored"]) == (40, 4)
