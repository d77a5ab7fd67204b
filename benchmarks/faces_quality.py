"""Face cropping beside the original Haar script, on WIDER photos: python -m benchmarks.faces_quality DATA"""

import argparse
import time
from collections import Counter
from pathlib import Path

import cv2

from picmill.core.reasons import Unusable
from picmill.images.prepare import Preparer
from picmill.recipe.pictures import Faces, Pictures


def labelled_boxes(folder):
    """Each photo's faces, as WIDER labels them."""
    lines = iter((folder / "boxes.txt").read_text().splitlines())
    boxes = {}
    for name in lines:
        rows = [list(map(int, next(lines).split())) for _ in range(int(next(lines)))]
        boxes[folder / "photos" / name] = [row[:4] for row in rows]
    return boxes


def overlap(one, other):
    """Intersection over union."""
    width, height = (
        max(0, min(one[axis] + one[axis + 2], other[axis] + other[axis + 2]) - max(one[axis], other[axis]))
        for axis in (0, 1)
    )
    return width * height / (one[2] * one[3] + other[2] * other[3] - width * height)


def with_picmill(settings):
    preparer = Preparer(Pictures(), settings)

    def crop(path):
        try:
            return preparer.prepare(path.read_bytes())[0].face
        except Unusable:
            return None

    return crop


def with_original_script():
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")

    def crop(path):
        image = cv2.imread(str(path))
        faces = cascade.detectMultiScale(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
        if len(faces) != 1:
            return None
        x, y, w, h = faces[0]
        cv2.imencode(".jpg", cv2.resize(image[y : y + h, x : x + w], (100, 100)))
        return faces[0]

    return crop


def outcomes(crop, boxes):
    """A crop is right if it lies on a labelled face."""
    counts = Counter()
    for path, faces in boxes.items():
        found = crop(path)
        outcome = "dropped" if found is None else "right" if any(overlap(found, f) >= 0.4 for f in faces) else "wrong"
        counts["one face" if len(faces) == 1 else "several", outcome] += 1
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of unpacked sample sets")
    boxes = labelled_boxes(parser.parse_args().data / "wider_faces")
    cv2.setNumThreads(1)
    for name, crop in {
        "yunet": with_picmill(Faces()),
        "haar": with_picmill(Faces(detector="haar")),
        "original script": with_original_script(),
    }.items():
        start = time.process_time()
        counts = outcomes(crop, boxes)
        cost = (time.process_time() - start) / len(boxes) * 1000
        print(f"{name}: {cost:.1f} ms of CPU a photo;", *(f"{a}, {b}: {n};" for (a, b), n in sorted(counts.items())))
