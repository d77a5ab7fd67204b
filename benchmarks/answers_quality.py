"""How well unfamiliar pictures are told, and how far explanations hold: answers_quality.py DATA WORK.

DATA holds the three sample sets. WORK keeps the stores, so a second run trains nothing.
"""

import json
import random
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from benchmarks.measuring import PICMILL, timed

SETS = ("web_animals", "car_damage", "utk_ages")
STRANGERS, EXPLAINED = 1000, 60
FILLS = {
    "black": lambda image: Image.new("RGB", image.size),
    "grey": lambda image: Image.new("RGB", image.size, (128,) * 3),
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(min(image.size) / 12)),
}


def picmill(work: Path, *words: object) -> list[dict]:
    return [json.loads(line) for line in timed([PICMILL, *words, "--json"], work).output.splitlines()]


def trained(work: Path, name: str, folder: Path, model: dict, **sections: object) -> list[str]:
    """Returns the test pictures."""
    recipe = {"name": name, "sources": [{"kind": "folder", "path": str(folder)}], "model": model} | sections
    (work / f"{name}.yaml").write_text(json.dumps(recipe))
    picmill(work, "run", f"{name}.yaml")
    return [str(folder / line["source"]) for line in picmill(work, "items", name) if line["split"] == "test"]


def some(files: list, count: int) -> list:
    return random.Random(0).sample(sorted(files), min(count, len(files)))


def pictures(folder: Path) -> list[Path]:
    return some(list(folder.rglob("*.jp*g")), STRANGERS)


def unfamiliar(work: Path, name: str, files: list) -> str:
    return f"{np.mean([line['unfamiliar'] for line in picmill(work, 'predict', name, *files) if 'label' in line]):.1%}"


def explanations_hold(work: Path, name: str, files: list[str]) -> list[str]:
    """For each fill, how often hiding the marked region costs the class more than hiding a random one of its size."""
    chance, hidden = np.random.default_rng(0), work / "hidden"
    shutil.rmtree(hidden, ignore_errors=True)
    hidden.mkdir()
    lines = picmill(work, "predict", name, *some(files, EXPLAINED), "--explain", work / f"explained-{name}")
    made = []
    for number, line in enumerate(lines):
        image, (*marked, width, height) = Image.open(line["source"]).convert("RGB"), line["region"]
        corners = marked, chance.uniform(0, [1 - width, 1 - height])
        for fill, cover in FILLS.items():
            for which, (left, top) in enumerate(corners):
                box = np.multiply([left, top, left + width, top + height], image.size * 2).round().astype(int)
                copy = image.copy()
                copy.paste(cover(image).crop(tuple(box.tolist())), tuple(box.tolist()))
                made.append((hidden / f"{number}-{fill}-{which}.png", line["label"]))
                copy.save(made[-1][0], compress_level=1)
    answers = picmill(work, "predict", name, *(file for file, _ in made))
    left = np.reshape(
        [a["probabilities"][label] for a, (_, label) in zip(answers, made, strict=True)], (-1, len(FILLS), 2)
    )
    return [f"{share:.0%}" for share in (left[..., 0] < left[..., 1]).mean(axis=0)]


def main(data: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    print(f"| Trained on | Model | {' | '.join(SETS)} | Explanation holds: {'; '.join(FILLS)} |")
    models = [(name, preset, {"preset": preset}) for preset in ("fast", "balanced") for name in SETS]
    for name, title, model in [*models, ("utk_ages", "scratch", {"method": "scratch", "preset": "fast"})]:
        project = f"{name}-{title}"
        test = trained(work, project, data / name, model)
        shares = [unfamiliar(work, project, test if other == name else pictures(data / other)) for other in SETS]
        print(
            f"| {name} | {title} | {' | '.join(shares)} | {'; '.join(explanations_hold(work, project, test))} |",
            flush=True,
        )
    for preset in ("fast", "balanced"):
        project, folder = f"no-monkeys-{preset}", data / "web_animals"
        test = trained(work, project, folder, {"preset": preset}, classes={"exclude": ["monkey"]})
        own, monkeys = (unfamiliar(work, project, files) for files in (test, pictures(folder / "monkey")))
        print(f"web_animals without monkeys, {preset}: {own} of its test pictures, {monkeys} of monkeys", flush=True)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
