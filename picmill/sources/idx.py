"""MNIST's file format: a file of pictures and a file of labels for each split."""

import math
import re
import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from picmill.core.errors import UserError
from picmill.core.hashing import sha256
from picmill.core.input import Input
from picmill.recipe.sources import Idx
from picmill.sources.files import MAX_FILE_BYTES, File, grey_picture, local, opened, printable
from picmill.sources.listing import Context
from picmill.sources.naming import Namer, split_named

NAME = re.compile(r"([^.].*?)[-_.](images[-_.]idx3|labels[-_.]idx1)[-_.]ubyte(?:\.gz)?", re.IGNORECASE)
UNSIGNED_BYTES = b"\0\0\x08"


def list_inputs(source: Idx, context: Context) -> Iterator[Input]:
    namer = Namer(source)
    for name, (images, labels) in _pairs(local(source.path, "the MNIST files")).items():
        last = re.split(r"[-_.]", name)[-1]
        split = "test" if last == "t10k" else split_named(last)
        with opened(labels) as stream:
            (count,) = _shape(stream, labels, 1)
            classes = _exactly(stream, count, labels)
        with opened(images) as stream:
            held, height, width = _shape(stream, images, 3)
            if held != count:
                raise UserError(f"{images} holds {held:,} pictures, but {labels} has {count:,} labels.")
            shown = printable(str(images))
            for at, label in enumerate(classes):
                pixels = _exactly(stream, width * height, images)
                if source.transpose:
                    picture = grey_picture(height, width, b"".join(pixels[x::width] for x in range(width)))
                else:
                    picture = grey_picture(width, height, pixels)
                file = File(f"{shown}#{at}", f"idx|{sha256(picture)}", partial(bytes, picture))
                yield file.as_input(namer.names(images.name, shown, label=str(label), split=split))
    namer.finish(context, source.path)


def _pairs(folder: Path) -> dict[str, tuple[Path, Path]]:
    """Where a file is there both zipped and not, or again in a subfolder, one of them is taken."""
    files: dict[str, dict[str, Path]] = {}
    for path in (*sorted(folder.glob("*")), *sorted(folder.glob("*/*"))):
        if (match := NAME.fullmatch(path.name)) and path.is_file():
            files.setdefault(match[1].lower(), {}).setdefault(match[2][:6].lower(), path)
    if not files:
        raise UserError(
            f"{folder} is not a folder with files such as train-images-idx3-ubyte.gz and "
            "train-labels-idx1-ubyte.gz. Put them there, or correct the source's path."
        )
    for name, pair in files.items():
        if lacking := {"images", "labels"} - pair.keys():
            raise UserError(f"{folder} lacks the {name} {lacking.pop()} file. Put it beside the other.")
    return {name: (pair["images"], pair["labels"]) for name, pair in sorted(files.items())}


def _shape(stream: IO[bytes], path: Path, dimensions: int) -> tuple[int, ...]:
    if stream.read(4) == UNSIGNED_BYTES + bytes([dimensions]):
        shape = struct.unpack(f">{dimensions}I", _exactly(stream, 4 * dimensions, path))
        if all(shape) and max(shape[0], math.prod(shape[1:])) <= MAX_FILE_BYTES:
            return shape
    raise UserError(f"{path} is not an IDX file of bytes. If it is gzipped, its name must end in .gz.")


def _exactly(stream: IO[bytes], size: int, path: Path) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise UserError(f"{path} is cut short. Download it again.")
    return data
