"""What a run does when its sources fail, shrink or change behind the user's back."""

import shutil
from pathlib import Path

import pytest

import picmill
from picmill.core.errors import Incomplete
from tests.copies.edits import as_jpeg
from tests.images.scenes import scene
from tests.pipeline.test_upkeep import readable
from tests.product import command, free_port, photo, recipe_for, write_photos
from tests.scenes.drawn import shot
from tests.servers import Site, served, status

CRAWL = {"delay": 0, "retries": 0, "allow_hosts": ["127.0.0.1"]}


def pictures(count=20):
    return {f"/{colour}/{n}.jpg": as_jpeg(photo(colour, n)) for colour in ("red", "blue") for n in range(count)}


def listing(folder, site, paths, others=()):
    rows = [f"{site.url(path)},{path.split('/')[1]}" for path in paths]
    (folder / "list.csv").write_text("\n".join(["url,label", *rows, *others]))
    source = {"kind": "urls", "path": str(folder / "list.csv")}
    return {"name": "photos", "sources": [source], "crawl": CRAWL, "model": {"preset": "fast"}}


@pytest.mark.parametrize("fault", [status(500), status(403), "<html>Back soon</html>"], ids=["500", "403", "a page"])
def test_an_outage_fails_the_run_and_the_next_one_finishes_it(tmp_path, fault):
    good, store = pictures(), tmp_path / "store"
    with Site(good | dict.fromkeys(list(good)[26:], fault)) as site:
        recipe = listing(tmp_path, site, good)
        with pytest.raises(Incomplete, match="14 of 20 pictures of the class blue"):
            picmill.run(recipe, store=store)
        assert picmill.status("photos", store=store)["datasets"] == []
        site.routes |= good
        result = picmill.build(recipe, store=store)
    assert (result["dataset"]["kept"], result["work"]["fetched"]) == (40, 14)


def test_a_loss_stands_once_it_is_accepted_or_old(tmp_path, monkeypatch):
    good = pictures()
    with Site(good | dict.fromkeys(list(good)[26:], status(500))) as site:
        recipe = listing(tmp_path, site, good)
        (tmp_path / "r.yaml").write_text(str(recipe))
        assert "--accept-loss" in command("build", "r.yaml", cwd=tmp_path, code=1).stderr
        command("build", "r.yaml", "--accept-loss", cwd=tmp_path)
        assert picmill.build(recipe, store=tmp_path / ".picmill")["dataset"]["dropped"] == {"http_error": 14}

        with pytest.raises(Incomplete):
            picmill.build(recipe, store=tmp_path / "other")
        monkeypatch.setattr("picmill.dataset.originals.PATIENCE_DAYS", 0)
        assert picmill.build(recipe, store=tmp_path / "other")["dataset"]["kept"] == 26


def test_dead_links_and_a_host_that_is_gone_block_nothing(tmp_path):
    good = pictures()
    bad = {"/red/1.jpg": status(500), "/red/5.jpg": status(403), "/blue/2.jpg": "<html>Gone</html>"}
    bad |= {f"/blue/{n}.jpg": status(404) for n in range(10, 18)}
    gone = [f"http://127.0.0.1:{port}/{n}.jpg,red" for port in [free_port()] for n in range(12)]
    with Site(good | bad) as site:
        for _ in range(2):
            assert picmill.build(listing(tmp_path, site, good, gone), store=tmp_path / "store")["dataset"]["kept"] == 29
    assert (site.count("/red/1.jpg"), site.count("/red/5.jpg")) == (2, 1)


def test_a_new_gallery_that_cannot_be_read_is_missing(tmp_path):
    good = pictures()

    def gallery(colour, numbers):
        return "".join(f'<img src="/{colour}/{n}.jpg">' for n in numbers)

    def index(*years):
        return "".join(f'<a href="/{colour}{year}">.</a>' for colour in ("red", "blue") for year in years)

    pages = {f"/{c}{2023 + n}": gallery(c, range(10 * n, 10 * n + 10)) for c in ("red", "blue") for n in range(2)}
    with Site(good | pages | {"/": index(2023)}) as site:
        source = {"kind": "portal", "url": site.url("/"), "links": "a", "images": "img"}
        source["pattern"] = r"(?P<label>[a-z]+)(?P<year>\d{4})$"
        recipe = {"name": "photos", "sources": [source], "crawl": CRAWL}
        picmill.build(recipe, store=tmp_path)
        site.routes |= {"/": index(2023, 2024), "/red2024": status(500), "/blue2024": status(403)}
        for _ in range(2):
            with pytest.raises(Incomplete, match="about 20 of 20 pictures of the year 2024"):
                picmill.build(recipe, store=tmp_path)
        site.routes |= pages | {"/red2023": status(500)}
        assert picmill.build(recipe, store=tmp_path)["dataset"]["kept"] == 40


def test_a_busy_picture_displaces_nothing_and_is_asked_past(tmp_path):
    good, store = pictures(), tmp_path / "store"
    with Site(good) as site:
        first = picmill.build(listing(tmp_path, site, list(good)[:30]), store=store)["dataset"]
        site.routes = dict.fromkeys(good, as_jpeg(scene("busy")))
        assert picmill.build(listing(tmp_path, site, list(good)[:30]), store=store, refresh=True)["dataset"] == first
        picmill.build(listing(tmp_path, site, good), store=store)
        site.routes = good | {"/red/0.jpg": as_jpeg(scene("a new photo"))}
        assert picmill.build(listing(tmp_path, site, good), store=store)["dataset"]["kept"] == 40
        picmill.build(listing(tmp_path, site, good), store=store, refresh=True)
    assert (240, 180) in {(line["width"], line["height"]) for line in picmill.items("photos", store=store)}


RED = [f"/red/{n}.jpg" for n in range(6)]
OPT_OUTS = {
    "header": lambda good: {path: served(good[path], {"X-Robots-Tag": "noai"}) for path in RED},
    "tdmrep": lambda good: {
        "/.well-known/tdmrep.json": b'[{"location": "/blue/", "tdm-reservation": 0},'
        b' {"location": "/*.jpg$", "tdm-reservation": 1}]'
    },
    "signal": lambda good: {
        "/robots.txt": b"User-agent: other\nContent-Signal: ai-train=no\n\nUser-agent: *\n"
        b"Content-Signal: /red/ search=yes, ai-train=no\nAllow: /"
    },
}


@pytest.mark.parametrize("way", OPT_OUTS)
def test_a_later_opt_out_erases_the_pictures_from_every_project(tmp_path, way):
    good, store = pictures(6), tmp_path / "store"
    with Site(good) as site:
        recipe = listing(tmp_path, site, good)
        picmill.build(recipe, store=store)
        picmill.build(recipe | {"name": "other"}, store=store)
        assert all(good[path] in readable(store) for path in RED)
        site.routes |= OPT_OUTS[way](good)
        assert picmill.build(recipe, store=store, refresh=True)["dataset"]["dropped"] == {"opted_out": 6}
        assert not any(good[path] in readable(store) for path in RED)
        assert picmill.verify("other", store=store)["damaged"] == {}
        site.routes = good
        assert picmill.build(recipe, store=store, refresh=True)["dataset"]["kept"] == 12


def test_a_model_is_marked_by_an_opt_out_and_cleared_when_the_site_opts_in_again(tmp_path):
    good, store = pictures(8), tmp_path / "store"
    with Site(good) as site:
        recipe = listing(tmp_path, site, good)
        picmill.run(recipe, store=store)
        for routes, marked in ((good | OPT_OUTS["signal"](good), True), (good, False)):
            site.routes = routes
            picmill.build(recipe, store=store, refresh=True)
            assert picmill.status("photos", store=store)["models"][0]["forgotten"] == marked


def test_a_page_that_reserves_its_rights_takes_its_pictures_back(tmp_path):
    good = pictures(3)
    pages = {f"/{c}": "".join(f'<img src="/{c}/{n}.jpg">' for n in range(3)) for c in ("red", "blue")}
    with Site(good | pages | {"/": '<a href="/red">.</a><a href="/blue">.</a>'}) as site:
        source = {"kind": "portal", "url": site.url("/"), "links": "a", "images": "img"}
        recipe = {"name": "photos", "sources": [source], "crawl": CRAWL}
        picmill.build(recipe, store=tmp_path)
        site.routes["/red"] += '<meta name="tdm-reservation" content="1">'
        assert picmill.build(recipe, store=tmp_path)["dataset"]["dropped"] == {"opted_out": 3}
    assert good["/red/0.jpg"] not in readable(tmp_path)


@pytest.mark.parametrize("grouped_from_the_start", [True, False])
def test_forget_reaches_a_photo_that_left_before_gc(tmp_path, grouped_from_the_start):
    photos, store = write_photos(tmp_path / "photos", 4), tmp_path / "store"
    files = {photos / f"red/annabel_{n}.jpg": as_jpeg(scene(n)) for n in range(3)}
    files[photos / "red/annabel_3.jpg"] = as_jpeg(scene(3))[:900]
    for path, data in files.items():
        path.write_bytes(data)
    recipe = recipe_for(photos)
    grouped = recipe | {"sources": [recipe["sources"][0] | {"pattern": r"/(?P<group>[a-z]+)_"}]}
    picmill.build(grouped if grouped_from_the_start else recipe, store=store)
    picmill.build(grouped, store=store)
    traces = {
        text.encode()
        for line in picmill.items("photos", store=store)
        if line["group"]
        for text in (line["id"], line["group"])
    }
    for path in list(files)[1:]:
        path.unlink()
    picmill.build(grouped | {"pictures": {"size": 64}}, store=store)
    picmill.gc("photos", store=store, keep=1)
    assert len(picmill.forget("photos", groups=["annabel"], store=store)["pictures"]) == 4
    picmill.build(grouped, store=store)
    assert not [trace for trace in (*traces, *files.values()) if trace in readable(store)]


def test_a_url_is_forgotten_with_or_without_its_tracking_parameters(tmp_path):
    good, store = pictures(3), tmp_path / "store"
    with Site(good) as site:
        picmill.build(listing(tmp_path, site, [f"{path}?utm_source=a&utm_content=b" for path in good]), store=store)
        assert len(picmill.forget("photos", urls=[site.url("/red/0.jpg")], store=store)["pictures"]) == 1
        picmill.build(listing(tmp_path, site, [f"{path}?utm_source=c" for path in good]), store=store)
    assert site.count("/red/0.jpg") == 1


class Folder:
    def __init__(self, root, colours=("red", "blue", "green")):
        self.photos, self.store = write_photos(root / "photos", 30, colours=colours), root / "store"

    def run(self, **sections):
        return picmill.run(recipe_for(self.photos, **sections), store=self.store)

    def current(self):
        return picmill.status("photos", store=self.store)["current"]


def test_a_lost_class_is_held_back_until_it_returns_or_is_given_up(tmp_path):
    folder = Folder(tmp_path)
    full = folder.run()
    shutil.move(folder.photos / "green", tmp_path)
    small = folder.run()["model"]
    assert not small["promoted"] and "the class green is gone" in small["reason"]
    assert f"`picmill promote photos {small['version']}`" in small["reason"]

    picmill.promote("photos", small["version"], store=folder.store)
    assert "This model is not in use." in Path(full["report"]).read_text()
    assert "This model is in use" in picmill.find_report("photos", store=folder.store).read_text()
    assert folder.run()["model"]["promoted"]

    shutil.move(tmp_path / "green", folder.photos)
    again = folder.run()["model"]
    assert (again["version"], again["trained"], folder.current()) == (full["model"]["version"], False, again["version"])
    assert "This model is in use" in Path(full["report"]).read_text()

    for file in sorted((folder.photos / "green").iterdir())[5:]:
        file.unlink()
    assert "green went from 30 pictures to 5" in folder.run()["model"]["reason"]
    assert folder.run(classes={"exclude": ["green"]})["model"]["promoted"]


def test_a_rollback_stands_until_the_data_changes(tmp_path):
    folder = Folder(tmp_path, ("red", "blue"))
    first = folder.run()["model"]["version"]
    write_photos(folder.photos, 3, start=30)
    assert folder.run()["model"]["promoted"]
    assert picmill.promote("photos", store=folder.store, rollback=True) == first
    assert not folder.run()["model"]["promoted"]
    assert "you chose model" in folder.run(model={"preset": "fast", "seed": 1})["model"]["reason"]
    write_photos(folder.photos, 3, start=33)
    assert folder.run()["model"]["promoted"]


def test_a_renamed_class_and_files_saved_again_are_recognised(tmp_path):
    folder = Folder(tmp_path, ("red", "blue"))
    folder.run()
    (folder.photos / "red").rename(folder.photos / "crimson")
    for file in folder.photos.glob("*/*"):
        file.write_bytes(b"\xff\xd8\xff\xfe\x00\x04hi" + file.read_bytes()[2:])
    reason = folder.run()["model"]["reason"]
    assert "ties" in reason and "On 12 test observations" in reason and "renamed: red to crimson" in reason

    before = {line["source"]: line["split"] for line in picmill.items("photos", store=folder.store)}
    for file in folder.photos.glob("*/*"):
        file.write_bytes(b"\xff\xd8\xff\xfe\x00\x04ho" + file.read_bytes()[2:])
    reason = folder.run(split={"seed": 1, "test": 0.5})["model"]["reason"]
    fresh = [x for x in picmill.items("photos", store=folder.store) if x["split"] == before[x["source"]] == "test"]
    assert f"On {len(fresh)} test observations" in reason


def test_a_class_of_one_scene_that_vanishes_shows_no_leak(tmp_path):
    folder = Folder(tmp_path, ("red", "blue"))
    (folder.photos / "part").mkdir()
    for number in range(30):
        shot(number, 0).save(folder.photos / f"part/{number}.jpg")
    assert "one_scene" in folder.run()["metrics"]["caveats"]
    shutil.rmtree(folder.photos / "part")
    assert not folder.run()["model"]["promoted"]
    assert picmill.status("photos", store=folder.store)["models"][0]["metrics"]["verdict"] == "above_baseline"


def test_groups_that_show_a_leak_withdraw_the_old_score(tmp_path):
    photos, store = tmp_path / "photos", tmp_path / "store"
    for person in range(24):
        (photos / "ab"[person % 2]).mkdir(parents=True, exist_ok=True)
        face = scene(person, (24, 24)).resize((96, 96), 0)
        for number in range(8):
            image = face.rotate(45 * number).resize((64, 64))
            image.save(photos / "ab"[person % 2] / f"p{person}_{number}.png")
    plain = recipe_for(photos, copies={"near": False}, split={"scenes": False})
    leaky = picmill.run(plain, store=store)
    assert leaky["metrics"]["verdict"] == "above_baseline"
    honest = picmill.run(plain | {"sources": [plain["sources"][0] | {"pattern": r"(?P<group>p\d+)_"}]}, store=store)
    assert honest["model"]["promoted"] and honest["dataset"]["kept"] == 192
    old = picmill.status("photos", store=store)["models"][0]
    assert old["metrics"] is None and "withdrawn" in old["withdrawn"]
    assert (
        f"{leaky['metrics']['accuracy']:.1%}"
        not in command("status", "photos", "--store", store).stdout.partition(honest["model"]["version"])[0]
    )
    assert "Its score is withdrawn" in Path(leaky["report"]).read_text()
