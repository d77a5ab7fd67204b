"""verify, gc, copy, review and forget."""

import json
from pathlib import Path

import pytest

import picmill
from picmill.demo.portal import demo_recipe, serve_portal
from picmill.store.lease import working
from picmill.store.ledger import decode_table, read_blobs
from picmill.store.project import ORIGINALS, open_project
from tests.product import as_json, command, photo, recipe_for, write_photos


def test_damage_anywhere_is_named_and_the_next_run_rebuilds_it(tmp_path):
    recipe, store = recipe_for(write_photos(tmp_path / "photos", 20)), tmp_path / "store"
    first = picmill.run(recipe, store=store)
    assert picmill.verify("photos", store=store)["damaged"] == {}
    root = store / "projects/photos"
    victims = {next(root.glob(pattern)) for pattern in ("ledgers/originals/*.pack", "ledgers/pictures-*/*.parquet")}
    victims |= {*root.glob("ledgers/features-*/*.pack"), *root.glob("objects/*.html"), *root.glob("objects/*.npz")}
    for file in victims:
        data = bytearray(file.read_bytes())
        data[len(data) // 2] ^= 1
        file.write_bytes(data)
    lost = next(root.glob("objects/*.parquet"))
    lost.unlink()
    named = json.loads(command("verify", "photos", "--store", store, "--json", code=1).stdout)["damaged"]
    assert {store / key for key in named} == victims | {lost}
    again = picmill.run(recipe, store=store)
    assert again["work"]["fetched"] == 1
    assert (again["dataset"], again["metrics"]) == (first["dataset"], first["metrics"])
    assert picmill.verify("photos", store=store)["damaged"] == {}


def test_gc_removes_what_no_kept_version_needs_and_gives_way_to_a_build(tmp_path):
    photos, store = write_photos(tmp_path / "photos", 10), tmp_path / "store"
    old = picmill.build(recipe_for(photos, pictures={"size": 48}), store=store)
    (photos / "red/0.jpg").unlink()
    new = picmill.build(recipe_for(photos), store=store)
    project = open_project("photos", store)
    picmill.gc("photos", store=store)
    assert picmill.export_dataset("photos", tmp_path / "old", store=store, version=old["dataset"]["version"]) == 20
    with working(project, "build"):
        assert picmill.gc("photos", store=store, keep=1)["busy"]
    assert picmill.gc("photos", store=store, keep=1)["size"] > 0
    assert len(list(store.glob("projects/photos/ledgers/pictures-*/*.pack"))) == 1
    assert len(project.ledger(ORIGINALS).rows()) == 20
    assert picmill.verify("photos", store=store)["damaged"] == {}
    assert picmill.build(recipe_for(photos), store=store)["dataset"] == new["dataset"]


def test_a_copy_in_minio_goes_on_where_the_folder_stopped(tmp_path, s3):
    recipe, store = recipe_for(write_photos(tmp_path / "photos", 20)), tmp_path / "store"
    first = picmill.run(recipe, store=store)
    assert picmill.copy("photos", s3, store=store) > 0
    assert picmill.verify("photos", store=s3)["damaged"] == {}
    assert picmill.run(recipe, store=s3)["model"] == first["model"] | {"trained": False}
    picmill.build(recipe | {"split": {"seed": 1}}, store=s3)
    with pytest.raises(picmill.UserError, match="versions of its own"):
        picmill.copy("photos", s3, store=store)


def test_a_review_in_the_browser_changes_the_next_build(tmp_path, browser):
    photos, store = write_photos(tmp_path / "photos", 30), tmp_path / "store"
    photo("red", 777).save(photos / "blue/stray.jpg")
    picmill.run(recipe_for(photos), store=store)
    page = browser.new_page()
    page.goto(picmill.review("photos", store=store).as_uri())
    page.get_by_role("button", name="Relabel").first.click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save decisions").click()
    assert as_json("review", "photos", "--apply", download.value.path(), "--store", store) == {"decisions": 1}
    (photos / "blue/stray.jpg").rename(photos / "blue/renamed.jpg")
    picmill.build(recipe_for(photos), store=store)
    labels = {Path(line["source"]).name: line["label"] for line in picmill.items("photos", store=store)}
    assert labels["renamed.jpg"] == "red"


def readable(store):
    """Everything in a store, with its tables unpacked."""
    files = [file for file in store.rglob("*") if file.is_file()]
    tables = [repr(decode_table(file.read_bytes())).encode() for file in files if file.suffix == ".parquet"]
    return b"".join([*tables, *(file.read_bytes() for file in files)])


def test_forget_leaves_no_trace_in_any_project_and_a_new_crawl_does_not_undo_it(tmp_path):
    with serve_portal([2023, 2024], universities=2) as portal:
        recipe = demo_recipe(portal.url)
        first = picmill.run(recipe, store=tmp_path)
        picmill.build(recipe | {"name": "other"}, store=tmp_path)
        picmill.review("demo", store=tmp_path)
        lines = list(picmill.items("demo", store=tmp_path))
        group = next(line["group"] for line in lines if line["split"] == "train")
        going = [line for line in lines if line["group"] == group and line["picture"]]
        paths = [line["source"].partition("?")[0].split("/", 3)[3] for line in going]
        project, ids = open_project("demo", tmp_path), {line["picture"] for line in going}
        traces = {text.encode() for text in (*ids, *paths)}
        for name in project.ledger_names():
            blobs = {key: blob for key, blob in project.ledger(name).blobs().items() if key in ids}
            traces |= {data for _, data in read_blobs(project.store, blobs) if len(data) > 100}
        before = readable(tmp_path)
        assert all(trace in before for trace in traces)

        declined = command("forget", "demo", "--group", group, "--store", tmp_path, code=2)
        assert going[0]["source"] in declined.stderr and readable(tmp_path) == before
        command("forget", "demo", "--group", group, "--store", tmp_path, input="y\n")
        assert not any(trace in readable(tmp_path) for trace in traces)
        assert (
            picmill.verify("demo", store=tmp_path)["damaged"]
            == picmill.verify("other", store=tmp_path)["damaged"]
            == {}
        )
        assert picmill.find_report("demo", store=tmp_path).exists()

        portal.requests.clear()
        second = picmill.run(recipe, store=tmp_path, refresh=True)
    assert not any(path in request for path in paths for request in portal.requests)
    assert not any(trace in readable(tmp_path) for trace in traces)
    assert second["dataset"]["dropped"]["forgotten"] >= len(going)
    assert second["model"]["promoted"] and "forgotten" in second["model"]["reason"]
    with pytest.raises(picmill.UserError, match="cannot be promoted again"):
        picmill.promote("demo", first["model"]["version"], store=tmp_path)


def test_a_forgotten_picture_stays_out_under_a_new_name_or_in_a_new_file(tmp_path):
    photos, store = write_photos(tmp_path / "photos", 5), tmp_path / "store"
    photo("red", 50).save(photos / "red/face.png")
    picmill.build(photos, store=store)
    picmill.forget("photos", urls=[str(photos / "red/face.png")], store=store)
    (photos / "red/face.png").rename(photos / "red/renamed.png")
    photo("red", 50).save(photos / "red/resaved.bmp")
    assert picmill.build(photos, store=store)["dataset"]["dropped"] == {"forgotten": 2}
    assert (photos / "red/resaved.bmp").read_bytes() not in readable(store)


def test_forget_works_on_an_s3_server_that_rejects_batch_deletes(tmp_path, s3):
    def reject(**_):
        raise RuntimeError("MissingContentMD5")

    photos = write_photos(tmp_path / "photos", 3)
    picmill.build(photos, store=s3)
    store = open_project("photos", s3).store
    store.client.meta.events.register("before-call.s3.DeleteObjects", reject)
    picmill.forget("photos", urls=[str(photos / "red/0.jpg")], store=s3)
    everything = b"".join(map(store.get, store.sizes("")))
    assert (photos / "red/0.jpg").read_bytes() not in everything
    assert (photos / "red/1.jpg").read_bytes() in everything
