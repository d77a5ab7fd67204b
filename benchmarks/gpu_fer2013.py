"""FER2013 with the `best` preset on a GPU: under the published protocol (leaks left in), and with the leaks removed.

    python benchmarks/gpu_fer2013.py fer2013.csv [published|leak-free]

Needs only picmill.models, so it runs on either Keras backend. It trains on Training, chooses on PublicTest and scores
PrivateTest once. Here a leak is a row whose pixels equal those of a row in another split.
"""

import csv
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from picmill.models.examples import Assignment, Examples
from picmill.models.predictor import Predictor
from picmill.models.presets import Facts, choose
from picmill.models.runtime import hardware
from picmill.models.training import train
from picmill.recipe.model import Model

CLASSES = ["angry", "disgust", "fear", "happy", "sad", "surprise", "neutral"]

Rows = list[tuple[bytes, int]]


def read(table: Path) -> dict[str, Rows]:
    splits: dict[str, Rows] = {}
    with table.open(newline="") as file:
        for row in csv.DictReader(file):
            pixels = np.fromstring(row["pixels"], np.uint8, sep=" ")
            splits.setdefault(row["Usage"], []).append((b"P5 48 48 255\n" + pixels.tobytes(), int(row["emotion"])))
    return splits


def without(rows: Rows, others: Rows) -> Rows:
    seen = {picture for picture, _ in others}
    return [row for row in rows if row[0] not in seen]


def examples(rows: Rows) -> Examples:
    return Examples([picture for picture, _ in rows], np.array([label for _, label in rows]), np.arange(len(rows)))


def main(table: str, protocol: str = "published") -> None:
    started = time.monotonic()
    splits = read(Path(table))
    training, val, test = splits["Training"], splits["PublicTest"], splits["PrivateTest"]
    if protocol == "leak-free":
        training, val = without(training, val + test), without(val, test)
    facts = Facts(len(training), len(CLASSES), side=48, grey=True, faces=False, digits=False)
    plan = choose(Model(preset="best"), facts, hardware.gpus() > 0)
    print(plan.why)
    epochs = []
    with tempfile.TemporaryDirectory() as scratch:
        folder, work = Path(scratch, "model"), Path(scratch, "work")
        sets = examples(training), examples(val)
        trained = train(Assignment(plan, CLASSES, *sets, folder, work, lambda: epochs.append(time.monotonic())))
        scored = examples(test)
        right = Predictor(folder).predict(scored.pictures).probabilities.argmax(axis=1) == scored.labels
    seen = set(examples(training).pictures)
    unseen = np.array([picture not in seen for picture in scored.pictures])
    print(f"PublicTest: {np.mean(trained.val_outputs.argmax(axis=1) == examples(val).labels):.2%}", *trained.notes)
    print(f"PrivateTest, {protocol}: {right.mean():.2%}; on the {unseen.sum()} unseen rows: {right[unseen].mean():.2%}")
    print(
        f"{time.monotonic() - started:.0f} s in all: {epochs[0] - started:.0f} s to the end of the first epoch, "
        f"{np.median(np.diff(epochs)):.2f} s for each later one"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
