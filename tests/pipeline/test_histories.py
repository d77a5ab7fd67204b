"""Sides and scores, over the things that happen to a folder between builds."""

import io
import json
import random
from collections import defaultdict
from pathlib import Path

import pytest
from PIL import Image

import picmill
from tests.images.scenes import scene
from tests.product import command, photo, recipe_for, write_photos
from tests.scenes.drawn import film, form, shot


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def review(store, decisions):
    file = store.parent / "decisions.json"
    file.write_text(json.dumps({"project": "photos", "decisions": decisions}))
    picmill.apply_review("photos", file, store=store)


class History:
    """Each file's name starts with the number of the photo that it holds."""

    def __init__(self, folder, seed):
        self.photos, self.store, self.chance = folder / "photos", folder / "store", random.Random(seed)
        self.count, self.unshown, self.lines = 0, [], []

    def some(self, count=4):
        return self.chance.sample(sorted(self.photos.glob("*/*")), count)

    def name(self, number, label, suffix):
        return self.photos / label / f"{number}-{self.chance.getrandbits(32):x}{suffix}"

    def add(self, films=4):
        for _ in range(films):
            label = self.chance.choice("abc")
            self.unshown += [(label, frame) for frame in film(self.chance.random(), self.chance.choice([1, 1, 4]))]
        self.chance.shuffle(self.unshown)
        while len(self.unshown) > 3:
            label, frame = self.unshown.pop()
            self.count += 1
            save(frame, self.name(self.count, label, ".jpg"), quality=88)

    def resave(self):
        for file in self.some():
            image = Image.open(io.BytesIO(file.read_bytes()))
            scale, suffix = self.chance.choice([(1, ".png"), (1, ".jpg"), (2, ".jpg"), (0.8, ".jpg")])
            if self.chance.random() < 0.5:
                file.unlink()
            size = [round(side * scale) for side in (128, 96)]
            save(image.resize(size), self.name(number(file), file.parent.name, suffix), quality=93)

    def comment(self):
        for file in self.photos.glob("*/*.jpg"):
            file.write_bytes(b"\xff\xd8\xff\xfe\x00\x04hi" + file.read_bytes()[2:])

    def rename(self):
        for file in self.some():
            file.rename(self.name(number(file), file.parent.name, file.suffix))
        folder = self.some(1)[0].parent
        folder.rename(folder.with_name(f"{folder.name}{self.chance.getrandbits(16)}"))

    def remove(self):
        for file in self.some(2):
            file.unlink()
        picmill.gc("photos", store=self.store, keep=1)

    def review(self):
        acts = [{"action": "keep"}, {"action": "keep"}, {"action": "drop"}, {"action": "relabel", "label": "a"}]
        review(self.store, {line["picture"]: self.chance.choice(acts) for line in self.chance.sample(self.lines, 6)})

    def build(self):
        picmill.build(self.photos, store=self.store)
        self.lines = list(picmill.items("photos", store=self.store))
        return [line for line in self.lines if line["split"]]


def number(file):
    return Path(file).name.partition("-")[0]


@pytest.mark.parametrize("seed", range(5))
def test_no_photo_changes_side_and_no_unit_is_on_two(tmp_path, seed):
    history, first = History(tmp_path, seed), {}
    steps = [history.add, history.resave, history.comment, history.rename, history.remove, history.review] * 2
    history.chance.shuffle(steps)
    for step in [lambda: history.add(24), *steps]:
        step()
        sides = defaultdict(set)
        for line in history.build():
            assert first.setdefault(number(line["source"]), line["split"]) == line["split"], step
            sides[line["unit"]].add(line["split"])
            sides[line["scene"] or line["unit"]].add(line["split"])
        assert all(len(found) == 1 for found in sides.values())
    assert set(first.values()) == {"train", "val", "test"}


def test_another_seed_deals_afresh_and_the_first_brings_its_sides_back(tmp_path):
    photos, store = write_photos(tmp_path / "photos", 10), tmp_path / "store"
    picmill.build(photos, store=store)
    write_photos(photos, 10, start=10)
    versions = [picmill.build(recipe_for(photos, split={"seed": n}), store=store)["dataset"] for n in (0, 1, 0)]
    assert versions[0] == versions[2] != versions[1]


def test_sides_outlive_the_loss_of_their_ledger(tmp_path):
    photos, store = write_photos(tmp_path / "photos", 7), tmp_path / "store"
    picmill.build(photos, store=store)
    grown = picmill.build(write_photos(photos, 7, start=7), store=store)
    for part in store.glob("projects/photos/ledgers/sides-*/*"):
        part.unlink()
    assert picmill.verify("photos", store=store)["damaged"]
    assert picmill.build(photos, store=store)["dataset"] == grown["dataset"]


def test_forms_are_kept_and_learnt_and_forgotten_one_by_one(tmp_path):
    photos, store = tmp_path / "photos", tmp_path / "store"
    for label in ("invoice", "claim"):
        for seed in range(30):
            save(form(label, seed), photos / label / f"{seed}.png")
    told = " ".join(command("run", photos, "--preset", "fast", "--store", store).stdout.split())
    assert "2 classes: claim 30, invoice 30." in told and "Better than guessing" in told
    assert picmill.run(photos, store=store, preset="fast")["metrics"]["caveats"].keys() == {"one_scene"}
    first = min(line["id"] for line in picmill.items("photos", store=store))
    assert len(picmill.forget("photos", ids=[first], store=store)["pictures"]) == 1
    assert sum(line["status"] == "kept" for line in picmill.items("photos", store=store)) == 59


@pytest.mark.parametrize(
    "draw",
    [
        lambda seed, label: shot(seed, label),
        lambda seed, label: scene(seed, (96, 96)).rotate(90 * label),
        lambda seed, label: scene(seed, (96, 96)).convert("L" if label else "RGB"),
        lambda seed, label: Image.new("RGB", (32, 32), (200 * label, 5 * seed, 200 - 200 * label)),
    ],
    ids=["fixed camera", "rotation", "colour", "swatches"],
)
def test_look_alikes_are_kept(tmp_path, draw):
    for label in range(2):
        for seed in range(20):
            save(draw(seed, label), tmp_path / "photos" / str(label) / f"{seed}.png")
    dataset = picmill.build(tmp_path / "photos", store=tmp_path / "store")["dataset"]
    assert (dataset["classes"], dataset["splits"]) == ({"0": 20, "1": 20}, {"train": 28, "val": 4, "test": 8})


def test_the_offered_pattern_gives_the_groups(tmp_path):
    photos, store = tmp_path / "photos", tmp_path / "store"
    for seed in range(12):
        for frame, image in enumerate(film(seed, 3)):
            save(image, photos / "ab"[seed % 2] / f"film{seed}_{frame}.jpg")
    line = next(line for line in command("build", photos, "--store", store).stdout.splitlines() if "pattern:" in line)
    (tmp_path / "r.yaml").write_text(f"name: photos\nsources:\n  - kind: folder\n    path: photos\n{line}\n")
    assert picmill.build(tmp_path / "r.yaml", store=store)["dataset"]["notes"] == []
    assert {line["group"] for line in picmill.items("photos", store=store)} == {f"film{n}" for n in range(12)}


def test_editing_the_test_split_on_a_models_advice_does_not_raise_the_headline(tmp_path):
    photos, store = write_photos(tmp_path / "photos", 50), tmp_path / "store"
    picmill.build(photos, store=store)
    tested = [
        line for line in picmill.items("photos", store=store) if (line["split"], line["label"]) == ("test", "red")
    ]
    for line in tested[:4]:
        Path(line["source"]).rename(photos / "blue" / f"stray{line['id']}.jpg")
    first = picmill.run(recipe_for(photos), store=store)["metrics"]
    assert first["accuracy"] == 0.8 and "edited_test" not in first["caveats"]

    review(store, {tested[0]["id"]: {"action": "drop"}, tested[1]["id"]: {"action": "relabel", "label": "red"}})
    reviewed = picmill.run(recipe_for(photos), store=store)["metrics"]
    assert reviewed["accuracy"] == 0.8
    assert "dropped 1 test picture and relabelled 1" in reviewed["caveats"]["edited_test"]
    assert "With the edits, 89.5%" in reviewed["caveats"]["edited_test"]
    by = {line["id"]: line["label_by"] for line in picmill.items("photos", store=store)}
    assert (by[tested[1]["id"]], by[tested[2]["id"]]) == ("person", "source")

    for line in tested[2:4]:
        (photos / "blue" / f"stray{line['id']}.jpg").unlink()
    assert "2 test pictures left" in picmill.run(recipe_for(photos), store=store)["metrics"]["caveats"]["edited_test"]


def test_a_class_in_validation_only_is_trained_on_and_a_shortcut_is_named(tmp_path):
    photos = tmp_path / "photos"
    write_photos(photos / "train", 15)
    write_photos(photos / "test", 5, start=15)
    for seed in range(10):
        save(photo("green", seed), photos / "val/green" / f"{seed}.png")
    result = picmill.run(recipe_for(photos), store=tmp_path / "store")
    assert next(picmill.predict("photos", photos / "val/green/0.png", store=tmp_path / "store"))["label"] == "green"
    assert result["metrics"]["caveats"]["few_test_pictures"] == "Trained on but not tested: green."
    assert "format alone picks out 100.0% of green" in result["metrics"]["caveats"]["shortcut"]
