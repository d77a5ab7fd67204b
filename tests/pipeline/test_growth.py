"""Versions, growth and the gate, through the Python operations."""

import json
import random
import shutil
import tarfile

import pytest

import picmill
from picmill.demo.portal import demo_recipe, serve_portal
from picmill.stack.connection import prefect_server
from picmill.store.opening import open_store
from tests.product import photo, recipe_for, write_photos
from tests.servers import Site, picture, redirect


def test_growth_costs_only_the_new_pictures_and_empty_stores_give_one_version(tmp_path, s3):
    photos = write_photos(tmp_path / "photos", 30)
    first = picmill.run(recipe_for(photos), store=s3)
    write_photos(photos, 5, start=30)
    grown = picmill.run(recipe_for(photos), store=s3)
    assert grown["work"] == {"fetched": 10, "decoded": 10, "embedded": 10}
    moved = shutil.copytree(photos, tmp_path / "elsewhere")
    at_once = picmill.build(recipe_for(moved), store=tmp_path / "store")
    assert first["dataset"]["version"] != grown["dataset"]["version"]
    assert picmill.build(recipe_for(photos), store=f"{s3}-fresh")["dataset"] == at_once["dataset"]
    bucket = open_store(f"{s3}-pictures")
    for file in photos.glob("*/*"):
        bucket.put(file.relative_to(photos).as_posix(), file.read_bytes())
    assert picmill.build(recipe_for(bucket.url), store=tmp_path / "third")["dataset"] == at_once["dataset"]
    assert len(list(picmill.items("photos", store=s3, version=first["dataset"]["version"][:8]))) == 60


def test_a_model_trained_on_shuffled_labels_is_refused_until_it_is_forced(tmp_path):
    photos, store = write_photos(tmp_path / "photos", 60), tmp_path / "store"
    good = picmill.run(recipe_for(photos), store=store)["model"]["version"]
    chance = random.Random(0)
    for number, file in enumerate(sorted(photos.glob("*/*.jpg"))):
        file.rename(photos / chance.choice(["red", "blue"]) / f"moved{number}.jpg")
    bad = picmill.run(recipe_for(photos), store=store)
    assert (bad["model"]["promoted"], bad["metrics"]["verdict"]) == (False, "inconclusive")
    photo("red", 999).save(tmp_path / "new.png")
    (answer,) = picmill.predict("photos", tmp_path / "new.png", store=store)
    assert answer["probabilities"]["red"] > 0.8 and "warning" not in answer
    assert picmill.status("photos", store=store)["models"][1]["reason"].startswith("Refused")

    picmill.promote("photos", bad["model"]["version"], store=store)
    assert next(picmill.predict("photos", tmp_path / "new.png", store=store))["warning"] == bad["metrics"]["sentence"]
    assert picmill.promote("photos", store=store, rollback=True) == good
    with pytest.raises(picmill.UserError, match="no earlier"):
        picmill.promote("photos", store=store, rollback=True)


def test_a_new_year_costs_only_its_own_photos_and_becomes_the_test_split(tmp_path):
    with serve_portal([2023, 2024], universities=2) as portal:
        recipe = demo_recipe(portal.url) | {"gate": {"refit": True}}
        picmill.run(recipe, store=tmp_path)
        portal.add_year(2025)
        portal.requests.clear()
        result = picmill.run(recipe, store=tmp_path)
    assert all(
        "2025/" in path
        for path in portal.requests
        if path.startswith("/img/") and ".jpg" in path and _good(portal, path)
    )
    assert {line["year"] for line in picmill.items("demo", store=tmp_path) if line["split"] == "test"} == {2025}
    status = picmill.status("demo", store=tmp_path)
    (scored,) = (model for model in status["models"] if model["version"] == result["model"]["version"])
    (refit,) = (model for model in status["models"] if model["refit_of"] == scored["version"])
    assert status["current"] == refit["version"]
    assert refit["metrics"] == scored["metrics"] and "refit" in refit["title"]


def test_an_idle_watch_of_a_portal_with_dead_links_stores_nothing(tmp_path):
    with serve_portal([2023, 2024], universities=2) as portal:
        picmill.build(demo_recipe(portal.url), store=tmp_path)
        before = set(tmp_path.rglob("*"))
        portal.requests.clear()
        with prefect_server():
            from picmill.flows.dataset import watch_flow

            watch_flow("demo", str(tmp_path))
    assert any(path.startswith("/img/") for path in portal.requests)
    assert set(tmp_path.rglob("*")) == before


def _good(portal, path):
    """A page served in a picture's place is asked for again in every run."""
    return portal.files[path.partition("?")[0]].startswith(b"\xff\xd8")


def test_a_placeholder_behind_many_urls_is_in_no_class(tmp_path):
    routes = {f"/{n}.jpg": redirect("/gone.jpg") for n in range(20)}
    routes |= {"/gone.jpg": picture(0), "/a.jpg": picture(1), "/b.jpg": picture(2)}
    with Site(routes) as site:
        rows = [f"{site.url(path)},{'xy'[number % 2]}" for number, path in enumerate(routes) if path != "/gone.jpg"]
        (tmp_path / "list.csv").write_text("\n".join(["url,label", *rows]))
        recipe = {"name": "urls", "sources": [{"kind": "urls", "path": str(tmp_path / "list.csv")}]}
        with pytest.raises(picmill.UserError, match="allow_hosts"):
            picmill.build(recipe, store=tmp_path / "store")
        result = picmill.build(recipe | {"crawl": {"delay": 0, "allow_hosts": ["127.0.0.1"]}}, store=tmp_path / "store")
    assert (result["dataset"]["kept"], result["dataset"]["dropped"]) == (2, {"label_conflict": 20})


def test_compare_ranks_on_validation_data_and_leaves_the_test_split_alone(tmp_path):
    tiny = {"network": "original-contest"}
    recipe = recipe_for(write_photos(tmp_path / "photos", 60), compare=[tiny, {"preset": "fast"}])
    result = picmill.compare(recipe, store=tmp_path / "store")
    assert {entry["title"] for entry in result["models"]} == {"original-contest", "frozen mobilenetv3"}
    assert result["models"][0]["accuracy"] >= result["models"][1]["accuracy"]
    status = picmill.status("photos", store=tmp_path / "store")
    assert status["current"] is None and [model["metrics"] for model in status["models"]] == [None, None]
    assert picmill.promote("photos", result["models"][1]["version"], store=tmp_path / "store")
    assert picmill.find_report("photos", store=tmp_path / "store").exists()


def test_hostile_class_names_stay_text_in_exports(tmp_path):
    write_photos(tmp_path, 3)
    rows = [f"{colour}/{n}.jpg,{label}" for colour, label in (("red", "../up"), ("blue", "=1+1")) for n in range(3)]
    (tmp_path / "t.csv").write_text("\n".join(["path,label", *rows]))
    store = tmp_path / "store"
    picmill.build({"name": "t", "sources": [{"kind": "table", "path": str(tmp_path / "t.csv")}]}, store=store)
    assert (
        picmill.export_dataset("t", tmp_path / "out", store=store)
        == len(list((tmp_path / "out").glob("*/*/*.jpg")))
        == 6
    )
    assert "'=1+1" in (tmp_path / "out/sources.csv").read_text()
    picmill.export_dataset("t", tmp_path / "shards", store=store, format="webdataset")
    with tarfile.open(tmp_path / "shards/train-000000.tar") as shard:
        names = shard.getnames()
        assert [name.partition(".")[2] for name in names[:3]] == ["jpg", "json", "cls"]
        assert json.load(shard.extractfile(names[1]))["label"] in ("../up", "=1+1")
