"""A report's content, with generated pictures."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw
from scipy.special import softmax

from picmill.core.hashing import fingerprint
from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.evaluation.gate import Evidence, decide
from picmill.evaluation.predictions import Predictions
from picmill.evaluation.scores import score
from picmill.recipe.gate import Gate
from picmill.report.page import Content
from picmill.targets.classes import Classes

SCRIPT = "<script>document.title='ran'</script>"
AWKWARD = [SCRIPT, "=1+1", "青山学院", "서울대학교", "北京大学", 'a "b" | [c](d) & \x07', "long name " * 12]


def picture(name, form="JPEG"):
    colours = bytes.fromhex(name)
    image = Image.new("RGB", (200, 160), tuple(colours[:3]))
    ImageDraw.Draw(image).ellipse((50, 30, 150, 130), fill=tuple(colours[3:6]))
    image.save(encoded := io.BytesIO(), form)
    return encoded.getvalue()


def pictures(names):
    return {name: picture(name) for name in names}


def dataset(classes, count):
    """People with three photos each, then a leaked copy, two conflicts, a blank picture and a missing one."""
    items = []
    for number in range(count):
        person, name = number // 3, fingerprint(number)
        side = ("train", "train", "train", "val", "test")[person // len(classes) % 5]
        items.append(
            Item(
                id=name,
                picture=name,
                source=f"https://pictures.example/{number}.jpg",
                label=classes[person % len(classes)],
                split=side,
                side=side,
                year=2020 + person % 3,
                group=f"person-{person}",
                unit=f"unit-{person}",
                origin=("portal", "folder")[person % 2],
                licence="CC BY 4.0" if person % 2 else None,
                width=200,
                height=160,
            )
        )
    tested = next(item for item in items if item.split == "test")
    tested.cluster, items[0].flags = "leak", ["blurred"]

    def dropped(name, reason, **fields):
        like = replace(tested, id=fingerprint(name), picture=fingerprint(name), group=None, unit=None, cluster=None)
        return replace(like, reason=reason, split=None, side="train", **fields)

    return [
        *items,
        dropped("leak", Reason.LEAK, cluster="leak"),
        *(dropped(f"near {n}", Reason.LABEL_CONFLICT, cluster="near", label=classes[n]) for n in (0, 1)),
        *(dropped("same", Reason.LABEL_CONFLICT, cluster="same", label=classes[n]) for n in (0, 1)),
        dropped("blank", Reason.BLANK),
        Item(source="https://pictures.example/gone.jpg", reason=Reason.MISSING),
    ]


def content(classes=AWKWARD, count=630, signal=2.5, **changes):
    items = dataset(classes, count)
    test = [item for item in items if item.split == "test"]
    truth = np.array([[item.label == name for name in classes] for item in test])
    random = np.random.default_rng(0)
    new, old = (
        Predictions(test, classes, softmax(2 * (truth * strength + random.normal(size=truth.shape)), axis=1))
        for strength in (signal, 1.5)
    )
    scores = score(new, caveats={"few_test_pictures": f"Trained on but not tested: {classes[0]}."})
    made = Content(
        name="contest",
        dataset_version=fingerprint("data"),
        model_version=fingerprint("model"),
        items=items,
        predictions=new,
        scores=scores,
        decision=decide(Evidence(new, old, scores, None), Gate(), "picmill promote contest"),
        history=[
            {
                "epoch": n,
                "loss": 2 / n,
                "val_loss": 0.3 + 1.5 / n,
                "accuracy": 1 - 0.6 / n,
                "val_accuracy": 0.9 - 0.4 / n,
            }
            for n in range(1, 13)
        ],
        plan_title="Small network from scratch",
        plan_why="The pictures are small and many.",
        seconds=42.0,
        settings={"name": "contest", "classes": {"include": classes}},
        versions={"picmill": "0.1.0", "keras": "3.15.1"},
        notes=[f"A note about {classes[0]}."],
        scenes=True,
        faces=True,
        generated=False,
        previous=(fingerprint("old"), score(old)),
        folds=[],
        refit=None,
        target=Classes("small-cnn", 32),
        sheet=None,
        pictures=pictures,
    )
    return replace(made, **changes)
