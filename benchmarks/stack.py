"""Retraining against a running `picmill up`: by the command, the Python function and the deployment."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import photos
from benchmarks.bench import SCRIPTS, Bench
from benchmarks.measuring import PICMILL, Timing, background, free_port, timed
from benchmarks.training import warm_up
from picmill.services.discovery import ADDRESSES, FOLDER

REGISTER = "import sys; from picmill.api.projects import registered; registered(sys.argv[1], None)"
FUNCTION = "import sys, picmill; picmill.run(sys.argv[1])"


@dataclass(frozen=True)
class Stack:
    folder: Path
    pid: int
    variables: dict[str, str]


@contextmanager
def running_stack(bench: Bench) -> Iterator[Stack]:
    folder = bench.scratch()
    with background([PICMILL, "up", "--port", free_port(), "--s3-port", free_port(), "--json"], folder) as (pid, _):
        stack = Stack(folder, pid, json.loads((folder / FOLDER / ADDRESSES).read_text()))
        # Untimed, so that the workers have finished starting when the first timing begins.
        bench.picmill("build", photos.textured(80), "--name", "warm-up", folder=folder)
        yield stack


def _grow(bench: Bench, stack: Stack, name: str, route: str, run: Callable[[Path], Timing], *store: str) -> None:
    """A first run, one after 10% more photos, and one with nothing new."""
    root, folder = photos.labelled(bench, bench.photos[0]), stack.folder / name
    files = photos.shuffled(root)
    held = len(files) // 11
    photos.copy_into(folder, root, files[held:])
    first = run(folder)
    for job, new, target in (("10% more photos", files[:held], 4), ("Nothing new", [], 15)):
        photos.copy_into(folder, root, new)
        again = run(folder)
        models = len(bench.picmill("status", name, *store, folder=stack.folder).result["models"])
        bench.table.versus(f"{job}, {route}", "our first run", first, again, target, f"models so far: {models}")


def retrain(bench: Bench) -> None:
    warm_up(bench, "balanced")
    with running_stack(bench) as stack:

        def command(*store: str) -> Callable[[Path], Timing]:
            return lambda folder: bench.picmill("run", folder, *store, folder=stack.folder)

        _grow(bench, stack, "minio", "command, MinIO", command())
        _grow(bench, stack, "local", "command, local store", command("--store", "store"), "--store", "store")


def routes(bench: Bench) -> None:
    warm_up(bench, "balanced")
    with running_stack(bench) as stack:

        def function(folder: Path) -> Timing:
            return timed([sys.executable, "-c", FUNCTION, folder], stack.folder)

        def deployment(folder: Path) -> Timing:
            # Not `picmill deploy RECIPE`, whose scheduled watch could start during a timing.
            timed([sys.executable, "-c", REGISTER, folder], stack.folder)
            start = [sys.executable, SCRIPTS / "picmill_deployment.py", folder.name]
            timing = timed(start, stack.folder, stack.variables, worker=stack.pid)
            return replace(timing, seconds=timing.result["seconds"])

        _grow(bench, stack, "function", "Python function, MinIO", function)
        _grow(bench, stack, "deployment", "deployment, MinIO (the whole stack's memory)", deployment)
