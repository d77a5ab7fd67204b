"""The Adience faces: five fold files, and a folder of pictures for each Flickr user."""

import re
from collections.abc import Iterator

from picmill.core.errors import UserError
from picmill.core.input import Input
from picmill.core.reasons import Reason
from picmill.recipe.sources import Adience
from picmill.sources.files import bad_row, local, on_disk
from picmill.sources.listing import Context
from picmill.sources.naming import Namer
from picmill.sources.rows import Wanted, read_rows

FOLDS = 5
COLUMNS = ("user_id", "original_image", "face_id", "age")
LAYOUTS = (("faces", "coarse_tilt_aligned_face"), ("aligned", "landmark_aligned_face"))
RANGES = ((0, 2), (4, 6), (8, 12), (15, 20), (25, 32), (38, 43), (48, 53), (60, 100))
GROUPS = ((18, "child"), (30, "young"), (45, "middle_aged"))  # each is for ages under its number


def list_inputs(source: Adience, context: Context) -> Iterator[Input]:
    root = local(source.path, "the Adience fold files and faces")
    layouts = [(folder, prefix) for folder, prefix in LAYOUTS if (root / folder).is_dir()]
    if not layouts:
        raise UserError(f"{root} has neither faces/ nor aligned/. Unpack one of Adience's archives there.")
    wanted = Wanted(COLUMNS[:1], COLUMNS[1:], {name: name for name in COLUMNS})
    namer = Namer(source)
    for fold in range(FOLDS):
        path = local(str(root / f"fold_{fold}_data.txt"), "Adience's fold file")
        for line, row in read_rows(path, wanted, source.encoding):
            user, image, face, age = (row and row[name] for name in COLUMNS)
            if not (user and image and face):
                yield bad_row(path, line, "it names no picture")
                continue
            for folder, prefix in layouts:
                name = f"{folder}/{user}/{prefix}.{face}.{image}"
                file = on_disk(f"{root}/{name}")
                if file.reason is not Reason.MISSING:
                    break
            label = label_of(age or "", source.labels)
            if not label and not file.reason:
                file.reason, file.detail = Reason.NO_LABEL, f"age {age or 'unknown'}"
            split = "test" if fold == source.test_fold else "train"
            names = namer.names(name, f"{path}, line {line}", label=label, group=f"{user}/{face}", split=split)
            yield file.as_input(names, fold=fold)
    namer.finish(context, source.path)


def label_of(age: str, labels: str) -> str | None:
    """By the middle of the range, so (15, 20) is a child and (25, 32) is young."""
    ends = [int(number) for number in re.findall(r"\d+", age)]
    if len(ends) not in (1, 2):
        return None
    middle = sum(ends) / len(ends)
    if labels == "groups":
        return next((name for limit, name in GROUPS if middle < limit), "old")
    return next((f"{low}-{high}" for low, high in RANGES if low <= middle <= high), None)
