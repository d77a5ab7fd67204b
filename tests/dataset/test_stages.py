"""A build's stages: run twice, run as tasks, and run by the benchmark."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import picmill
from picmill.api.projects import registered
from picmill.dataset.build import building
from picmill.flows import dataset as flows
from picmill.flows.building import run_stages
from tests.product import recipe_for, write_photos
from tests.servers import Site, picture

BENCHMARK = Path(__file__).parents[2] / "benchmarks/scripts/picmill_stages.py"


class Repeating:
    """Runs each stage so many times with the same arguments, as a task that is retried at its very end."""

    def __init__(self, times):
        self.times = times

    def once(self, work, *arguments):
        return [work(*arguments) for _ in range(self.times)][-1]

    def each(self, work, batches, dask, **shared):
        return [[work(batch, **shared) for _ in range(self.times)][-1] for batch in batches]


def test_stages_that_run_twice_give_the_same_dataset_and_fetch_once(tmp_path):
    recipe = recipe_for(write_photos(tmp_path / "photos", 10), crawl={"delay": 0, "allow_hosts": ["127.0.0.1"]})
    recipe["sources"].append({"kind": "urls", "path": str(tmp_path / "urls.txt")})
    records = []
    with Site({f"/{number}.jpg": picture(number) for number in range(5)}) as site:
        (tmp_path / "urls.txt").write_text("".join(f"{site.url(path)} green\n" for path in site.routes))
        for times in (1, 2):
            project, version = registered(recipe, tmp_path / f"store{times}")
            with building(project, version) as build:
                run_stages(Repeating(times), build, accept_loss=False)
            records += [(each.version, each.inputs, each.found, each.notes) for each in project.state().datasets]
            assert site.count("/0.jpg") == times
    assert len(records) == 2 and records[0] == records[1] and records[0][2] == 25


def test_prefect_does_not_search_a_stages_arguments(tmp_path, monkeypatch):
    class Unwalkable(dict):
        def items(self):
            walkers.append(sys._getframe(1).f_globals["__name__"])
            return super().items()

    def watched(run, build, accept_loss):
        return run_stages(run, replace(build, reviews=Unwalkable()), accept_loss)

    walkers = []
    monkeypatch.setattr(flows, "run_stages", watched)
    picmill.build(recipe_for(write_photos(tmp_path / "photos", 10)), store=tmp_path / "store")
    assert walkers and not [module for module in walkers if module.startswith("prefect")]


@pytest.mark.parametrize(("last", "ledgers"), [("prepare", set()), ("copies", {"signatures", "matches"})])
def test_the_benchmark_stops_after_its_last_stage_and_loads_no_prefect(tmp_path, last, ledgers):
    (tmp_path / "bench.yaml").write_text(json.dumps(recipe_for(write_photos(tmp_path / "photos", 5))))
    program = [sys.executable, "-X", "importtime", BENCHMARK, "bench.yaml", last]
    done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["pictures"] == 10 and " prefect\n" not in done.stderr
    made = {folder.name.partition("-")[0] for folder in tmp_path.glob(".picmill/**/ledgers/*")}
    assert made == {"originals", "fetches", "pictures"} | ledgers
