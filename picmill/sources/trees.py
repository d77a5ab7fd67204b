"""The files under a folder, in an archive or under an S3 prefix, each with its path inside."""

import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from picmill.core.errors import UserError
from picmill.core.reasons import Reason, Unusable
from picmill.sources.files import MAX_FILE_BYTES, File, local, on_disk, printable, sized, stamp
from picmill.store.backend import FORMAT_KEY, Missing

JUNK = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "$recycle.bin", "icon\r"}
JUNK |= {"lost+found", "system volume information"}
READ_AHEAD = 16
MAX_DEPTH = 64
MAX_MEMBERS = 2_000_000
MAX_EXPANSION = 100  # times the archive's size, once it unpacks to more than FREE_EXPANSION
FREE_EXPANSION = 1 << 30
BROKEN = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)

Parts = tuple[str, ...]
Tree = list[tuple[Parts, File]]


def is_junk(name: str) -> bool:
    return name.startswith(".") or name.lower() in JUNK


@contextmanager
def open_tree(location: str, encoding: str) -> Iterator[Tree]:
    """The files can be read until the block ends."""
    if location.startswith("s3://"):
        with ThreadPoolExecutor(READ_AHEAD) as pool:
            yield _bucket(location, pool)
        return
    path = local(location, "the pictures")
    if path.is_dir():
        yield list(_walk(location, (), frozenset()))
        return
    with ExitStack() as stack:
        try:
            if path.is_file() and tarfile.is_tarfile(path):
                tree = _tar(stack.enter_context(tarfile.open(path, encoding=encoding)), path)
            elif path.is_file() and (zipfile.is_zipfile(path) or path.suffix.lower() == ".zip"):
                tree = _zip(stack.enter_context(zipfile.ZipFile(path, metadata_encoding=encoding)), path)
            else:
                raise UserError(f"{path} is not a folder, a zip or a tar archive. For a CSV file, use kind: table.")
        except UnicodeDecodeError:
            raise UserError(
                f"The file names in {path} are not {encoding}. Set the source's encoding, such as cp932 or cp437."
            ) from None
        except BROKEN as error:
            raise UserError(f"Cannot read the archive {path}: {error}. Check that it is whole.") from None
        yield tree


def _walk(folder: str, parts: Parts, above: frozenset[tuple[int, int]]) -> Iterator[tuple[Parts, File]]:
    if len(parts) > MAX_DEPTH:
        raise UserError(f"{printable(folder)} is more than {MAX_DEPTH} folders deep. Move it out of the source.")
    try:
        status = Path(folder).stat()
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(f"Cannot list {printable(folder)}: {error.strerror}. Check its permissions.") from None
    identity = (status.st_dev, status.st_ino)
    if identity in above or (parts and any(entry.name == FORMAT_KEY for entry in entries)):
        return  # a link back to a folder above, or a picmill store
    for entry in entries:
        if is_junk(entry.name):
            continue
        inside = (*parts, printable(entry.name))
        # Unlike the entry, a Path takes a link that leads to itself for a file.
        if (Path(entry.path) if entry.is_symlink() else entry).is_dir():
            yield from _walk(entry.path, inside, above | {identity})
        else:
            yield inside, on_disk(entry.path)


def _parts(name: str) -> Parts:
    """Empty for junk. Nothing is ever unpacked to disk, so `..` can do no harm."""
    parts = tuple(part for part in printable(name.replace("\\", "/")).split("/") if part not in ("", ".", ".."))
    return () if any(map(is_junk, parts)) else parts


class _ReadAhead:
    """Objects are asked for one by one, and only the new ones. The longer a run of them, the further it reads ahead."""

    def __init__(self, get: Callable[[str], bytes], pool: Executor) -> None:
        self.keys: list[str] = []
        self._get, self._pool = get, pool
        self._started: dict[int, Future[bytes]] = {}
        self._run_start = self._expected = 0

    def read(self, at: int) -> bytes:
        if at != self._expected:
            self._run_start = at
        self._expected = at + 1
        end = min(at + 1 + min(at - self._run_start, READ_AHEAD), len(self.keys))
        self._started = {n: self._started.get(n) or self._pool.submit(self._get, self.keys[n]) for n in range(at, end)}
        try:
            return self._started[at].result()
        except Missing:
            raise Unusable(Reason.MISSING, passing=True) from None


def _bucket(url: str, pool: Executor) -> Tree:
    from picmill.store.s3 import S3Store

    bucket = S3Store(url)
    reader = _ReadAhead(bucket.get, pool)
    listed = dict(bucket.listing(""))
    stores = tuple(key.removesuffix(FORMAT_KEY) for key in listed if key.endswith(f"/{FORMAT_KEY}"))
    tree = []
    for key, entry in sorted(listed.items()):
        if (parts := _parts(key)) and not key.endswith("/") and not key.startswith(stores):
            source, size = f"{bucket.url}/{key}", entry["Size"]
            file = sized(source, f"{source}|{size}|{entry['ETag']}", size, partial(reader.read, len(reader.keys)))
            if file.read:
                reader.keys.append(key)
            tree.append((parts, file))
    return tree


def _check_expansion(path: Path, packed: int, unpacked: int, members: int) -> None:
    if members > MAX_MEMBERS or unpacked > max(FREE_EXPANSION, MAX_EXPANSION * packed):
        raise UserError(
            f"{path} unpacks to over {MAX_EXPANSION} times its size, or to over {MAX_MEMBERS:,} files. "
            "If you trust it, unpack it yourself and name the folder."
        )


def _member(extract: Callable[[], IO[bytes] | None]) -> bytes:
    try:
        stream = extract()
        if stream is None:
            raise Unusable(Reason.NOT_IMAGE, "not a regular file")
        with stream:
            return stream.read(MAX_FILE_BYTES)
    except (*BROKEN, NotImplementedError, KeyError, RecursionError) as error:
        raise Unusable(Reason.CORRUPT, f"cannot be unpacked: {type(error).__name__}") from None


def _zip(archive: zipfile.ZipFile, path: Path) -> Tree:
    members = sorted(archive.infolist(), key=lambda member: member.filename)
    _check_expansion(path, path.stat().st_size, sum(member.file_size for member in members), len(members))
    tree = []
    for member in members:
        if member.flag_bits & 1:
            raise UserError(f"{path} needs a password. Unpack it yourself and name the folder.")
        if (parts := _parts(member.filename)) and not member.filename.endswith(("/", "\\")):
            source = "/".join((printable(str(path)), *parts))
            key = f"{source}|{member.file_size}|{member.CRC}|{member.date_time}"
            tree.append((parts, sized(source, key, member.file_size, partial(_member, partial(archive.open, member)))))
    return tree


def _tar(archive: tarfile.TarFile, path: Path) -> Tree:
    """In the archive's own order: going back in a compressed tar means unpacking it from the start."""
    status = path.stat()
    tree, unpacked = [], 0
    for count, member in enumerate(archive, 1):
        unpacked += member.size
        _check_expansion(path, status.st_size, unpacked, count)
        if (parts := _parts(member.name)) and not member.isdir():
            source = "/".join((printable(str(path)), *parts))
            read = partial(_member, partial(archive.extractfile, member))
            tree.append((parts, sized(source, f"{source}|{member.offset}|{stamp(status)}", member.size, read)))
    return tree
