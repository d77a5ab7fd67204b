"""How well copies are found on the sample sets: python -m benchmarks.copies_quality DATA [CHECK ...]"""

import argparse
import csv
import gzip
import random
import tempfile
import time
from pathlib import Path

from PIL import Image

from tests.copies.edits import EDITS, as_jpeg
from tests.copies.shelf import Shelf, pairs, precision_and_recall


def cluster(files):
    """Each file's cluster, and the time that signing and matching took."""
    with tempfile.TemporaryDirectory() as folder:
        shelf = Shelf(folder)
        ids = shelf.add(files)
        start = time.perf_counter()
        names = shelf.clusters()
        cost = f"{(time.perf_counter() - start) / len(files) * 1000:.2f} ms a picture"
    return [names.get(key, key) for key in ids], cost


def score(files, truth):
    found, cost = cluster(files)
    precision, recall = precision_and_recall(found, truth)
    return f"{len(files)} files, pair precision {precision:.3f}, recall {recall:.3f}, {cost}"


def edited(data):
    paths = sorted((data / "edited_copies").rglob("*.jpg"))
    return score([path.read_bytes() for path in paths], [path.name.partition("_")[0] for path in paths])


def fresh(data):
    """Other photos, each with copies that have had one, two and three random edits and been compressed again."""
    chance = random.Random(1)
    files, truth = [], []
    for path in chance.sample(sorted((data / "car_damage").glob("*/*/*")), 250):
        for count in range(4):
            image = Image.open(path).convert("RGB")
            for edit in chance.sample(EDITS, count):
                image = edit(image, chance)
            files.append(as_jpeg(image, chance.randint(35, 90)))
            truth.append(path)
    return score(files, truth)


def people(data):
    paths = sorted((data / "lfw_people").rglob("*.jpg"))
    found, cost = cluster([path.read_bytes() for path in paths])
    return f"{len(pairs(found) - pairs([path.parent for path in paths]))} pairs of different people merged, {cost}"


def mnist(data):
    pixels = b"".join(gzip.decompress(path.read_bytes())[16:] for path in sorted((data / "mnist").glob("*images*")))
    found, cost = cluster([b"P5 28 28 255 " + pixels[start : start + 784] for start in range(0, len(pixels), 784)])
    return f"{len(found) - len(set(found))} of {len(found)} digits dropped, {cost}"


def fer2013(data):
    with (data / "fer2013" / "fer2013.csv").open() as file:
        rows = list(csv.DictReader(file))
    found, cost = cluster([b"P5 48 48 255 " + bytes(map(int, row["pixels"].split())) for row in rows])
    trained = {name for name, row in zip(found, rows, strict=True) if row["Usage"] == "Training"}
    leaked = sum(name in trained for name, row in zip(found, rows, strict=True) if row["Usage"] == "PrivateTest")
    return f"{leaked} PrivateTest rows have a copy in Training, {len(found) - len(set(found))} repeats in all, {cost}"


CHECKS = {check.__name__: check for check in (edited, fresh, people, mnist, fer2013)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of unpacked sample sets")
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)}; all by default")
    arguments = parser.parse_args()
    for name in arguments.checks or CHECKS:
        print(f"{name}: {CHECKS[name](arguments.data)}", flush=True)
