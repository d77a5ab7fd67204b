"""Kills, twin runs and a Dask cluster all end at the dataset version of one undisturbed process."""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

import picmill
from picmill.demo.portal import demo_recipe, serve_portal
from tests.product import PICMILL, as_json, free_port, listens, wait_until

KILLS = int(os.environ.get("PICMILL_TEST_KILLS", 4))


@pytest.fixture(scope="module")
def portal():
    with serve_portal([2023, 2024], universities=3) as served:
        yield served


@pytest.fixture(scope="module")
def undisturbed(portal, tmp_path_factory):
    """The result, and how long the command took from its first write."""
    folder = tmp_path_factory.mktemp("undisturbed")
    with start(folder, demo_recipe(portal.url), folder / "store") as process:
        began = wait_until(lambda: list(folder.glob("store/projects/demo/leases/*")) and time.monotonic())
        return json.loads(process.communicate()[0]), time.monotonic() - began


def start(folder, recipe, store, verb="run"):
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    return subprocess.Popen([PICMILL, verb, folder / "recipe.yaml", "--store", store, "--json"], stdout=subprocess.PIPE)


@pytest.mark.parametrize("number", range(KILLS))
def test_a_kill_at_any_moment_loses_nothing(portal, undisturbed, tmp_path, number):
    expected, seconds = undisturbed
    recipe, store = demo_recipe(portal.url), tmp_path / "store"
    with start(tmp_path, recipe, store) as process:
        wait_until(lambda: list(store.glob("projects/demo/leases/*")))
        time.sleep(seconds * (number + random.Random(number).random()) / KILLS)
        process.kill()
    assert picmill.verify("demo", store=store)["damaged"] == {}
    result = picmill.run(recipe, store=store)
    assert (result["dataset"], result["metrics"]) == (expected["dataset"], expected["metrics"])


def test_two_runs_at_once_do_the_work_once(portal, undisturbed, tmp_path, s3):
    twins = [start(tmp_path, demo_recipe(portal.url), s3) for _ in range(2)]
    results = [json.loads(twin.communicate()[0]) for twin in twins]
    assert [result["dataset"] for result in results] == [undisturbed[0]["dataset"]] * 2
    assert sorted(result["model"]["trained"] for result in results) == [False, True]
    assert sum(result["work"]["fetched"] for result in results) == undisturbed[0]["work"]["fetched"]
    assert len(as_json("status", "demo", "--store", s3)["models"]) == 1
    assert picmill.verify("demo", store=s3)["damaged"] == {}


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_version(portal, undisturbed, tmp_path, s3):
    from distributed import Client

    port = free_port()
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with ExitStack() as cleanup:

        def dask(*arguments):
            process = cleanup.enter_context(
                subprocess.Popen([sys.executable, "-m", "dask", *arguments, *local], cwd=tmp_path)
            )
            cleanup.callback(process.kill)
            return process

        dask("scheduler", "--port", str(port))
        wait_until(lambda: listens(port))
        workers = {name: dask("worker", address, "--no-nanny", "--nthreads", "1", "--name", name) for name in "ab"}
        client = cleanup.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(2)
        names = {place: about["name"] for place, about in client.scheduler_info()["workers"].items()}
        build = start(tmp_path, demo_recipe(portal.url) | {"dask": address}, s3, "build")

        def decoding():
            assert build.poll() is None
            return [
                place
                for place, keys in client.processing().items()
                if any("decode" in key or "prepare" in key for key in keys)
            ]

        workers[names[wait_until(decoding)[0]]].kill()
        assert json.loads(build.communicate()[0])["dataset"] == undisturbed[0]["dataset"]
