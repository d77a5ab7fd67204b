"""The folders that the jobs read. Each is made once, and kept in the cache."""

import gzip
import random
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.bench import Bench
from picmill.core.hashing import fingerprint
from picmill.core.machine import cache_folder, cores

SMALL = (160, 120)
CLASSES = 4
COPY_EVERY = 33


def cached(name: str, source: object, fill: Callable[[Path], object]) -> Path:
    folder = cache_folder("bench", "photos", fingerprint(str(source))) / name
    if not folder.exists():
        draft = folder.with_name("draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        fill(draft)
        draft.rename(folder)
    return folder


def shuffled(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    random.Random(0).shuffle(files)
    return files


def copy_into(target: Path, root: Path, files: Iterable[Path]) -> None:
    for file in files:
        copy = target / file.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def subset(root: Path, files: list[Path]) -> Path:
    return cached("photos", files, lambda folder: copy_into(folder, root, files))


def labelled(bench: Bench, name: str) -> Path:
    """SET or SET:COUNT, with train/ and test/ class folders. A subset keeps each folder's share."""
    name, _, count = name.partition(":")
    root = bench.sample(name)
    if any(root.glob("*idx3*")):
        root = _from_idx(root)
    if not (wanted := bench.limit or int(count or 0)):
        return root
    folders = [shuffled(folder) for folder in sorted(root.glob("*/*"))]
    share = wanted / sum(map(len, folders))
    return subset(root, [file for files in folders for file in files[: max(2, round(share * len(files)))]])


def _from_idx(root: Path) -> Path:
    """The first 8,000 training and 2,000 test pictures of a set in MNIST's format, as files."""

    def fill(folder: Path) -> None:
        from PIL import Image

        for side, prefix, count in (("train", "train", 8000), ("test", "t10k", 2000)):
            pixels = gzip.decompress((root / f"{prefix}-images-idx3-ubyte.gz").read_bytes())[16:]
            labels = gzip.decompress((root / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
            for number, label in enumerate(labels[:count]):
                file = folder / side / f"class{label}" / f"{number}.png"
                file.parent.mkdir(parents=True, exist_ok=True)
                Image.frombytes("L", (28, 28), pixels[784 * number : 784 * (number + 1)]).save(file)

    return cached("idx", root, fill)


def large(root: Path, count: int) -> Path:
    """`count` photos with different pixels from a few real ones, each rolled sideways by its own amount."""
    files = shuffled(root)

    def write(folder: Path, number: int) -> None:
        from PIL import Image, ImageChops

        turn, place = divmod(number, len(files))
        ImageChops.offset(Image.open(files[place]), 37 * turn, 0).save(folder / f"{number}.jpg", quality=90)

    return cached("large", (root, count), lambda folder: _for_each(write, folder, count))


def textured(count: int) -> Path:
    """Small photos full of corners, in class folders. 3% are copies: exact, reduced or mirrored."""
    return cached("scale", (SMALL, count), lambda folder: _for_each(_write_textured, folder, count))


def _for_each(write: Callable[[Path, int], None], folder: Path, count: int) -> None:
    with ThreadPoolExecutor(cores()) as pool:
        for start in range(0, count, 1000):
            list(pool.map(lambda number: write(folder, number), range(start, min(count, start + 1000))))


def _write_textured(folder: Path, number: int) -> None:
    import cv2
    import numpy as np

    is_copy = number % COPY_EVERY == COPY_EVERY - 1
    seed = number - is_copy
    draw, label = np.random.default_rng(seed), seed % CLASSES
    coarse, fine = (
        cv2.resize(draw.integers(0, 256, (rows, rows * 4 // 3, 3), np.uint8), SMALL, interpolation=cv2.INTER_CUBIC)
        for rows in (3, 30)
    )
    pixels = cv2.addWeighted(coarse, 0.7, fine, 0.3, 0)
    corners = draw.integers(0, SMALL, (16, 1, 2)) + draw.integers(-20, 20, (16, 3 + label, 2))
    for shape, colour in zip(corners.astype(np.int32), draw.integers(0, 256, (16, 3)).tolist(), strict=True):
        cv2.fillPoly(pixels, [shape], colour)
    if is_copy:
        reduced = cv2.resize(pixels, None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA)
        pixels = (pixels, reduced, cv2.flip(pixels, 1))[number // COPY_EVERY % 3]
    (folder / f"class{label}").mkdir(exist_ok=True)
    cv2.imwrite(str(folder / f"class{label}" / f"{number}.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])
