"""A dataset version as class folders or WebDataset shards, with a table of sources and no metadata in the pictures."""

import io
import json
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from picmill.core import progress
from picmill.core.errors import UserError
from picmill.core.files import folder_names
from picmill.core.item import Item
from picmill.core.tables import write_csv
from picmill.core.workers import on_threads
from picmill.dataset.curation import gather
from picmill.images.budget import reserved
from picmill.images.decode import Original
from picmill.store.ledger import batches
from picmill.store.project import ORIGINALS, Project
from picmill.store.records import DatasetRecord

FORMATS = ("folders", "webdataset")
SHARD_BYTES = 256 << 20
_WAITING_BYTES = 4 << 20  # a larger picture waits for its turn on disk, since one waits for each core
COLUMNS = ("id", "split", "label", "group", "year", "source", "page", "licence", "author", "fetched_at")


def export(project: Project, dataset: DatasetRecord, folder: Path, format: str) -> int:
    if format not in FORMATS:
        raise UserError(f"There is no format {format}. Choose from {', '.join(FORMATS)}.")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty, and mixing two versions could leak test pictures. Name a new folder.")
    items = [item for item in project.items(dataset) if item.kept]
    folder.mkdir(parents=True, exist_ok=True)
    labels = sorted({item.label for item in items if item.label is not None})
    folders, table = folder_names(labels), []
    with ExitStack() as stack, progress.step("Exporting", len(items)) as advance:
        shards = _Shards(folder, stack, labels)
        for item, suffix, data in _pictures(project, dataset, items):
            row = {column: getattr(item, column) for column in COLUMNS}
            if format == "webdataset":
                path = shards.add(item, {suffix: data, "json": json.dumps(row).encode()})
            else:
                path = folder / str(item.split) / folders.get(item.label or "", "") / f"{item.id}.{suffix}"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
            table.append({"file": path.relative_to(folder).as_posix()} | row)
            advance(1)
    write_csv(folder / "sources.csv", sorted(table, key=lambda row: (row["file"], row["id"])))
    return len(table)


def _pictures(project: Project, dataset: DatasetRecord, items: list[Item]) -> Iterator[tuple[Item, str, bytes]]:
    """Face crops as stored; whole pictures at their full size."""
    cropped = project.recipe(dataset.recipe).faces is not None
    wanted = gather(items, lambda item: item.picture if cropped else item.original)
    for batch in batches(project.ledger(dataset.pictures if cropped else ORIGINALS).blobs(wanted), 256):
        ids, files = zip(*batch.read(project.store), strict=True)
        for key, (suffix, waiting) in zip(ids, on_threads(_clean, files), strict=True):
            with waiting:
                data = waiting.read()
            yield from ((item, suffix, data) for item in wanted[key])


def _clean(file: bytes) -> tuple[str, IO[bytes]]:
    """Photos that came with loss leave as JPEG; everything else stays exact."""
    original, lossy = Original(file), file[:2] == b"\xff\xd8" or file[4:8] == b"ftyp"
    with reserved(original.memory()), closing(original.pixels()) as picture, io.BytesIO() as data:
        picture.save(data, "JPEG", quality=95, subsampling=0) if lossy else picture.save(data, "PNG", compress_level=3)
        waiting = SpooledTemporaryFile(_WAITING_BYTES)  # noqa: SIM115
        waiting.write(data.getvalue())
    waiting.seek(0)
    return "jpg" if lossy else "png", waiting


class _Shards:
    def __init__(self, folder: Path, stack: ExitStack, labels: list[str]) -> None:
        self._folder = folder
        self._stack = stack
        self._numbers = {label: number for number, label in enumerate(labels)}
        self._open: dict[str, tuple[int, tarfile.TarFile]] = {}

    def add(self, item: Item, members: dict[str, bytes]) -> Path:
        split = str(item.split)
        number, shard = self._open.get(split, (-1, None))
        if shard is None or shard.offset > SHARD_BYTES:
            number += 1
            shard = self._stack.enter_context(tarfile.open(self._folder / f"{split}-{number:06}.tar", "w"))  # noqa: SIM115
            self._open[split] = number, shard
        if item.label is not None:
            members["cls"] = str(self._numbers[item.label]).encode()
        for suffix, data in members.items():
            entry = tarfile.TarInfo(f"{item.id}.{suffix}")
            entry.size = len(data)
            shard.addfile(entry, io.BytesIO(data))
        return self._folder / f"{split}-{number:06}.tar"
