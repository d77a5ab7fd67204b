"""Fetching, face cropping and finding copies beside their peers: each as a stage, and as a whole command."""

import json
import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

from benchmarks import photos
from benchmarks.bench import SCRIPTS, Bench
from benchmarks.measuring import Timing, background, timed
from picmill.core.machine import cores

CONNECTIONS = 16
RIGHT_OVERLAP = 0.4  # intersection over union

Items = list[dict[str, Any]]


def _picmill(bench: Bench, recipe: dict[str, Any], last_stage: str) -> tuple[Timing, Timing, Items]:
    """The library's stages alone, then the whole command, each from an empty store; and the command's items."""
    home = bench.scratch()
    file = home / "bench.yaml"
    file.write_text(json.dumps({"name": "bench"} | recipe))
    stage = timed([sys.executable, SCRIPTS / "picmill_stages.py", file, last_stage], bench.scratch())
    whole = bench.picmill("build", file, folder=home)
    lines = bench.picmill("items", "bench", folder=home).output.splitlines()
    return replace(stage, seconds=stage.result["seconds"]), whole, [json.loads(line) for line in lines]


def _rows(bench: Bench, job: str, peer: str, theirs: Timing, stage: Timing, whole: Timing, target: int, quality: str):
    their_stage = replace(theirs, seconds=theirs.result["seconds"])
    bench.table.versus(f"{job}: the stage", peer, their_stage, stage, target, quality)
    bench.table.versus(f"{job}: whole command", peer, theirs, whole, None, quality)


def fetch(bench: Bench) -> None:
    count = bench.limit or 1000
    folder, home = photos.large(bench.sample("wider_faces") / "photos", count), bench.scratch()
    urls = home / "urls.csv"
    with background([sys.executable, SCRIPTS / "photo_server.py", folder], home) as (_, address):
        urls.write_text("url,label\n" + "".join(f"{address}/{number}.jpg,photo\n" for number in range(count)))
        theirs = bench.script("img2dataset", "img2dataset_fetch.py", urls, count, cores(), CONNECTIONS)
        recipe = {
            "sources": [{"kind": "urls", "path": str(urls)}],
            "crawl": {"delay": 0, "per_host": CONNECTIONS, "allow_hosts": ["127.0.0.1"]},
            "copies": {"near": False},  # img2dataset seeks none
        }
        stage, whole, items = _picmill(bench, recipe, "prepare")
    stored, kept = theirs.result["stored"], sum(item["status"] == "kept" for item in items)
    rates = f"{stored / theirs.result['seconds']:.0f}; {stage.result['pictures'] / stage.seconds:.0f}"
    quality = f"stored {stored:,}; {kept:,}. Stage, photos a second: {rates}"
    _rows(bench, f"Fetch, decode, store {count:,}", "img2dataset", theirs, stage, whole, 2, quality)


def faces(bench: Bench) -> None:
    from benchmarks.faces_quality import labelled_boxes, overlap

    root = bench.sample("wider_faces") / "photos"
    truth = {file.name: boxes[0] for file, boxes in labelled_boxes(root.parent).items() if len(boxes) == 1}
    files = [root / name for name in truth][: bench.limit]
    folder = photos.subset(root, files)

    def score(boxes: dict[str, list[int]]) -> str:
        right = sum(overlap(box, truth[name]) >= RIGHT_OVERLAP for name, box in boxes.items())
        return f"{right} right, {len(boxes) - right} wrong"

    theirs = bench.peer([sys.executable, SCRIPTS / "haar_crop.py", folder])
    recipe = {"sources": [{"kind": "folder", "path": str(folder)}], "faces": {"detector": "yunet"}}
    stage, whole, items = _picmill(bench, recipe, "prepare")
    ours = {Path(item["source"]).name: item["face"] for item in items if item["face"]}
    quality = f"{score(theirs.result['faces'])}; {score(ours)}"
    _rows(bench, f"Crop {len(files)} one-face photos", "the Haar script", theirs, stage, whole, 30, quality)


def _pairs(clusters: dict[str, str | None]) -> set[tuple[str, str]]:
    return {(a, b) for a, b in combinations(sorted(clusters), 2) if clusters[a] and clusters[a] == clusters[b]}


def copies(bench: Bench) -> None:
    root = bench.sample("edited_copies") / "photos"
    files = sorted(root.iterdir())[: bench.limit]
    folder = photos.subset(root, files)
    truth = _pairs({file.name: file.name.partition("_")[0] for file in files})

    def score(pairs: set[tuple[str, str]]) -> str:
        return f"{len(pairs & truth) / max(1, len(pairs)):.3f} / {len(pairs & truth) / len(truth):.3f}"

    theirs = bench.script("imagededup", "imagededup_find.py", folder, weights="mobilenetv3_small_100.lamb_in1k")
    stage, whole, items = _picmill(bench, {"sources": [{"kind": "folder", "path": str(folder)}]}, "copies")
    ours = _pairs({Path(item["source"]).name: item["cluster"] for item in items})
    quality = f"precision / recall {score({(a, b) for a, b in theirs.result['pairs']})}; {score(ours)}"
    _rows(bench, f"Copies among {len(files):,}", "imagededup CNN", theirs, stage, whole, 2, quality)
