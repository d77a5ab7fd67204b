"""Nights of a watch against a portal and a MinIO that go wrong at random. PICMILL_TEST_TICKS=30 is the long run."""

import os
import random
import shutil
import subprocess
import sys
import threading

import pytest

import picmill
from picmill.api.projects import registered
from picmill.store.project import open_project
from tests.copies.edits import as_jpeg
from tests.product import photo, write_photos
from tests.servers import Site, status
from tests.store.proxy import Proxy

TICKS = int(os.environ.get("PICMILL_TEST_TICKS", 5))
SEED = int(os.environ.get("PICMILL_TEST_SEED", 0))
TROUBLES = ["outage", "empty class", "lost replies", "kill"]

# The watch, and the training that its event would start.
TICK = """
import sys
from picmill.stack.connection import prefect_server
from picmill.core.errors import PicmillError
with prefect_server():
    from picmill.flows import dataset, training
    events = []
    dataset.announce = lambda project, version, recipe: events.append((version, recipe))
    try:
        dataset.watch_flow("photos", sys.argv[1])
        for event in events:
            training.training_flow("photos", sys.argv[1], *event)
    except PicmillError as error:
        print(error)
        sys.exit(3)
"""


class Contests:
    """Two classes on a portal, with a gallery for each year, and a third in a folder."""

    def __init__(self, site, folder):
        self.site, self.folder, self.years = site, write_photos(folder, 20, colours=["green"]), 0
        self.files, self.left = {"/": ""}, None
        site.fallback = self.serve
        portal = {"kind": "portal", "url": site.url("/"), "links": "a", "images": "img"}
        self.recipe = {
            "name": "photos",
            "sources": [
                portal | {"pattern": r"(?P<label>[a-z]+)(?P<year>\d{4})$"},
                {"kind": "folder", "path": str(folder)},
            ],
            "crawl": {"delay": 0, "retries": 1},
            "model": {"preset": "fast"},
        }
        write_photos(folder, 10, start=1000, colours=["red"])

    def add_year(self):
        year, self.years = 2020 + self.years, self.years + 1
        for colour in ("red", "blue"):
            pictures = {f"/{colour}/{year}/{n}.jpg": as_jpeg(photo(colour, 100 * year + n)) for n in range(15)}
            self.files |= pictures | {f"/{colour}{year}": "".join(f'<img src="{path}">' for path in pictures)}
            self.files["/"] += f'<a href="/{colour}{year}">{year}</a>'

    def serve(self, request):
        if self.left is not None:
            self.left -= 1
            if self.left < 0:
                return status(503)
        return self.files.get(request.path, status(404))


def tick(store, kill_after=None, proxy=None):
    """With `kill_after`, the worker dies at that request to the store."""
    with subprocess.Popen([sys.executable, "-c", TICK, store], stdout=subprocess.PIPE, text=True) as worker:
        if kill_after:
            requests = iter(range(kill_after, -(10**6), -1))
            proxy.fault = lambda *request: worker.kill() if next(requests) == 0 else None
        said = worker.communicate()[0]
    assert worker.returncode in (0, 3, -9)
    return worker.returncode, said


@pytest.mark.timeout(60 * TICKS)
def test_the_model_always_knows_every_class_and_ends_as_in_an_undisturbed_history(
    tmp_path, s3, minio_server, monkeypatch
):
    chance, calm, drawing = random.Random(SEED), str(tmp_path / "calm"), threading.Lock()
    troubles = [each for _ in range(TICKS) for each in chance.sample(TROUBLES, len(TROUBLES))]
    with Site() as site, Proxy(minio_server.port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        contests = Contests(site, tmp_path / "photos")
        contests.add_year()
        for store in (s3, calm):
            registered(contests.recipe, store)
            assert tick(store)[0] == 0
        project, endings = open_project("photos", s3), []

        def lose_replies(method, path, headers):
            with drawing:
                return chance.choice(["lose_reply"] * 3 + ["drop", "slow_down"]) if chance.random() < 0.1 else None

        for number in range(TICKS - 1):
            tonight = {
                troubles[number],
                *(each for each in TROUBLES if number >= len(TROUBLES) and chance.random() < 0.15),
            }
            if "outage" in tonight or chance.random() < 0.3:
                contests.add_year()
                picmill.build(contests.recipe, store=calm)
            contests.left = chance.randrange(2, 25) if "outage" in tonight else None
            proxy.fault = lose_replies if "lost replies" in tonight else None
            if "empty class" in tonight:
                shutil.move(contests.folder / "green", tmp_path)
            endings.append((tonight, *tick(s3, "kill" in tonight and chance.randrange(10, 90), proxy)))
            print(number, *endings[-1])
            contests.left = proxy.fault = None
            if "empty class" in tonight:
                shutil.move(tmp_path / "green", contests.folder)
            answer = next(picmill.predict("photos", contests.folder / "green/0.jpg", store=s3))
            assert answer["probabilities"].keys() == {"red", "blue", "green"}

        assert tick(s3)[0] == tick(calm)[0] == 0
        assert any("incomplete" in said for _, _, said in endings)
        assert project.model().version == open_project("photos", calm).model().version
        assert picmill.verify("photos", store=s3)["damaged"] == {}
