"""From a folder to an evaluated model, and predicting with it, beside fastai and AutoGluon."""

import json
from collections.abc import Mapping
from pathlib import Path

from benchmarks import photos
from benchmarks.bench import Bench
from benchmarks.measuring import Timing
from picmill.core.hashing import fingerprint
from picmill.core.machine import cache_folder

FASTAI = "fastai, ResNet-18"
NO_BFLOAT16 = {"PICMILL_BFLOAT16": "0"}
WARM_UP_PHOTOS = 80

_runs: dict[str, tuple[Timing, Path]] = {}


def warm_up(bench: Bench, preset: str, extra: Mapping[str, str] | None = None) -> None:
    """Downloads and converts the preset's backbone, untimed, as the peers' weights are."""
    _run(bench, photos.textured(WARM_UP_PHOTOS), preset, extra)


def _run(bench: Bench, folder: Path, preset: str, extra: Mapping[str, str] | None) -> tuple[Timing, Path]:
    """One run from an empty store, and the folder that it ran in. It serves every row that needs it."""
    key = f"{folder} {preset} {extra}"
    if key not in _runs:
        home = bench.scratch()
        _runs[key] = bench.picmill("run", folder, "--name", "bench", "--preset", preset, folder=home, extra=extra), home
    return _runs[key]


def picmill_run(bench: Bench, folder: Path, preset: str, extra: Mapping[str, str] | None = None) -> tuple[Timing, Path]:
    warm_up(bench, preset, extra)
    return _run(bench, folder, preset, extra)


def _learner(folder: Path) -> Path:
    return cache_folder("bench", "learners") / f"{fingerprint(str(folder))}.pkl"


def _fastai(bench: Bench, folder: Path) -> Timing:
    return bench.script("fastai", "fastai_train.py", folder, _learner(folder), weights="resnet18.tv_in1k")


def fastai_learner(bench: Bench, folder: Path) -> Path:
    _fastai(bench, folder)
    return _learner(folder)


def _accuracies(theirs: Timing, ours: Timing) -> str:
    return f"{theirs.result['accuracy']:.1%}; {ours.result['metrics']['accuracy']:.1%}"


def _beside_fastai(bench: Bench, preset: str, target: int, extra: Mapping[str, str] | None = None) -> None:
    for name in bench.photos:
        folder = photos.labelled(bench, name)
        theirs, (ours, _) = _fastai(bench, folder), picmill_run(bench, folder, preset, extra)
        job = f"`{preset}`{', no bfloat16' if extra else ''}, {name}"
        bench.table.versus(job, FASTAI, theirs, ours, target, _accuracies(theirs, ours))


def balanced(bench: Bench) -> None:
    _beside_fastai(bench, "balanced", 5)


def fast(bench: Bench) -> None:
    _beside_fastai(bench, "fast", 10)


def no_bfloat16(bench: Bench) -> None:
    _beside_fastai(bench, "balanced", 5, NO_BFLOAT16)
    _beside_fastai(bench, "fast", 10, NO_BFLOAT16)


def autogluon(bench: Bench) -> None:
    name, seconds = bench.photos[0], bench.autogluon_seconds
    folder = photos.labelled(bench, name)
    theirs = bench.script("autogluon", "autogluon_train.py", folder, seconds, weights="mobilenetv3_large_100")
    ours, _ = picmill_run(bench, folder, "balanced")
    against = f"AutoGluon, limit {seconds} s"
    bench.table.versus(f"`balanced`, {name}", against, theirs, ours, 10, _accuracies(theirs, ours))


def predict(bench: Bench) -> None:
    folder = photos.labelled(bench, bench.photos[0])
    _fastai(bench, folder)
    _, home = picmill_run(bench, folder, "fast")
    for count in (1, 1000):
        files = photos.shuffled(folder)[:count]
        pictures = photos.subset(folder, files)
        theirs = bench.script("fastai", "fastai_predict.py", _learner(folder), pictures)
        ours = bench.picmill("predict", "bench", pictures, folder=home)
        answered = sum("label" in json.loads(line) for line in ours.output.splitlines())
        quality = f"answered {theirs.result['answered']:,}; {answered:,}"
        bench.table.versus(f"`predict` {len(files):,}, `fast`", "fastai, exported learner", theirs, ours, 2, quality)
