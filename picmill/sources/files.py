"""Files on a disk, as sources see them."""

import gzip
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from picmill.core.errors import UserError
from picmill.core.input import Input
from picmill.core.reasons import Reason, Unusable
from picmill.sources.naming import Names

MAX_FILE_BYTES = 64 << 20  # the decoder's limit, known here so that a larger file is never read


@dataclass(slots=True)
class File:
    """A file on a disk, in an archive or in a bucket."""

    source: str
    key: str
    read: Callable[[], bytes] | None = None
    reason: Reason | None = None
    detail: str | None = None

    def as_input(self, names: Names, **about: Any) -> Input:
        about |= names
        read = None if self.reason else self.read
        return Input(source=self.source, key=self.key, read=read, reason=self.reason, detail=self.detail, **about)


def printable(name: str) -> str:
    """Bytes of a file name that are not UTF-8 become escapes, so that the name can be stored and shown."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")


def sized(source: str, key: str, size: int, read: Callable[[], bytes]) -> File:
    if size > MAX_FILE_BYTES:
        return File(source, key, reason=Reason.TOO_LARGE, detail=f"over {MAX_FILE_BYTES >> 20} MiB")
    return File(source, key, read)


def stamp(status: os.stat_result) -> str:
    # The change time catches an edit that puts the size and the modification time back.
    return f"{status.st_size}|{status.st_mtime_ns}|{status.st_ctime_ns}"


def on_disk(path: str) -> File:
    source = printable(path)
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each file would double the time that a listing takes
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return File(source, source, reason=Reason.MISSING)
    except OSError as error:
        return File(source, source, reason=Reason.UNREACHABLE, detail=error.strerror)
    if not stat.S_ISREG(status.st_mode):
        return File(source, source, reason=Reason.NOT_IMAGE, detail="not a regular file")
    return sized(source, f"{source}|{stamp(status)}", status.st_size, partial(_read, path))


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        reason = Reason.MISSING if isinstance(error, FileNotFoundError) else Reason.UNREACHABLE
        raise Unusable(reason, error.strerror or "", passing=True) from None


def local(location: str, expected: str) -> Path:
    """The path of a source that must be on this machine."""
    if location.startswith("s3://"):
        raise UserError(f"{location}: only a folder source reads from S3. Copy {expected} to this machine.")
    if not Path(location).exists():
        raise UserError(f"{location} does not exist. Put {expected} there, or correct the source's path.")
    return Path(location)


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unzipped if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield cast(IO[bytes], stream)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {error}. Check that it is a whole, readable file.") from None


def bad_row(path: Path, line: int, detail: str) -> Input:
    place = f"{path}#{line}"
    return Input(source=place, key=place, reason=Reason.BAD_ROW, detail=detail)


def grey_picture(width: int, height: int, pixels: bytes) -> bytes:
    """A binary PGM file."""
    return b"P5\n%d %d\n255\n%b" % (width, height, pixels)
