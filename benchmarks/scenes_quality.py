"""Scores of labels that mean nothing, through the command: python -m benchmarks.scenes_quality DATA [DRAWS]

Each person in `video_frames` gets a class at random, so whatever a model scores above 50% has leaked.
"""

import argparse
import json
import random
import shutil
import statistics
import tempfile
from pathlib import Path

from tests.product import as_json, command


def draw(frames, seed, folder):
    """The accuracy, and the shares of test frames whose video, and whose person, were learnt from."""
    chance = random.Random(seed)
    people = sorted({frame.name.partition("_")[0] for frame in frames})
    labels = dict(zip(people, chance.sample("ab" * (len(people) // 2), len(people)), strict=True))
    names = {}
    for number, frame in enumerate(chance.sample(frames, len(frames))):
        person, video, _ = frame.name.split("_")
        target = folder / "frames" / labels[person] / f"{number}.jpg"
        target.parent.mkdir(parents=True, exist_ok=True)
        names[str(shutil.copy(frame, target))] = {"video": (person, video), "person": person}
    accuracy = as_json("run", "frames", cwd=folder)["metrics"]["accuracy"]
    lines = [json.loads(line) for line in command("items", "frames", cwd=folder).stdout.splitlines()]
    test, learnt = (
        [names[x["source"]] for x in lines if x["split"] in sides] for sides in (["test"], ["train", "val"])
    )
    known = {tie: {each[tie] for each in learnt} for tie in ("video", "person")}
    return accuracy, *(statistics.fmean(each[tie] in known[tie] for each in test) for tie in known)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of unpacked sample sets")
    parser.add_argument("draws", type=int, nargs="?", default=5)
    arguments = parser.parse_args()
    rows, line = [], "{}: accuracy {:.1%}; test frames with their video in training {:.1%}, with their person {:.1%}"
    for seed in range(arguments.draws):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(draw(sorted((arguments.data / "video_frames").rglob("*.jpg")), seed, Path(folder).resolve()))
        print(line.format(f"Draw {seed}", *rows[-1]), flush=True)
    print(line.format("Mean", *map(statistics.fmean, zip(*rows, strict=True))))
