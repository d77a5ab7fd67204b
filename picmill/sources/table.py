"""A table whose rows name picture files, or hold their pixels."""

import math
import os
import unicodedata
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from picmill.core.errors import UserError
from picmill.core.hashing import sha256
from picmill.core.input import Input
from picmill.core.reasons import Reason, Unusable
from picmill.recipe.sources import Table
from picmill.sources.files import File, bad_row, grey_picture, local, on_disk
from picmill.sources.listing import Context
from picmill.sources.naming import Namer
from picmill.sources.rows import ABOUT, Wanted, read_rows

_TO_SPACES = str.maketrans("[],;", "    ")


def list_inputs(source: Table, context: Context) -> Iterator[Input]:
    path = local(source.path, "the table")
    root = source.root or str(path.parent)
    namer = Namer(source)
    found, missing = False, None
    for line, row in read_rows(path, Wanted(["pixels", "path"], ABOUT, dict(source.columns)), source.encoding):
        if row is None:
            yield bad_row(path, line, "its cells do not fit the columns")
            continue
        name = (row.get("path") or "").replace("\\", "/")
        if pixels := row.get("pixels"):
            key = f"pixels|{source.width}|{sha256(pixels.encode())}"
            file = File(f"{path}#{line}", key, partial(_picture, pixels, source.width))
        elif name.startswith(("http://", "https://")):
            raise UserError(f"{path}, line {line}: this is a URL, not a file. Use kind: urls for a list of them.")
        elif name:
            file = _named_file(root, name)
        else:
            yield bad_row(path, line, "it names no picture")
            continue
        if file.reason is Reason.MISSING:
            missing = missing or file.source
        else:
            found = True
        names = namer.names(name, f"{path}, line {line}", **row)
        yield file.as_input(names, licence=row.get("licence"), author=row.get("author"))
    if missing and not found:
        raise UserError(f"None of the files in {path} exists, such as {missing}. Set the source's `root` folder.")
    namer.finish(context, source.path)


def _named_file(root: str, name: str) -> File:
    """A name typed in a table is composed, while one copied from a Mac's disk may not be."""
    for spelling in dict.fromkeys((name, unicodedata.normalize("NFD", name), unicodedata.normalize("NFC", name))):
        file = on_disk(os.path.normpath(Path(root, spelling)))
        if file.reason is not Reason.MISSING:
            break
    return file


def _picture(pixels: str, width: int | None) -> bytes:
    try:
        levels = np.fromstring(pixels.translate(_TO_SPACES), np.int64, sep=" ")
    except ValueError:
        raise Unusable(Reason.BAD_ROW, "its pixels are not whole numbers") from None
    side = math.isqrt(levels.size)
    width, height = (width, levels.size // width) if width else (side, side)
    if not levels.size or levels.size != width * height:
        raise Unusable(Reason.BAD_ROW, f"{levels.size:,} pixels do not fill a picture; set the source's width")
    if levels.min() < 0 or levels.max() > 255:
        raise Unusable(Reason.BAD_ROW, "a pixel is outside 0 to 255")
    return grey_picture(width, height, levels.astype(np.uint8).tobytes())
