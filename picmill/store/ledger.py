"""A stage's results: rows in Parquet parts, with their bytes in packs. Every object is named by its SHA-256."""

import os
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from picmill.core.errors import StoreChanged
from picmill.core.hashing import sha256
from picmill.store.backend import Missing, Store

Row = dict[str, Any]

BATCH_ROWS = 1024
BATCH_BYTES = 64 << 20
GAP_BYTES = 1 << 20  # reading through a gap this small costs less than another request


class Blob(NamedTuple):
    """Where one row's bytes lie."""

    pack: str
    offset: int
    length: int
    crc: int


class Damaged(StoreChanged):
    def __str__(self) -> str:
        return f"The stored object {self.args[0]} is damaged. Run `picmill verify`; the next run rebuilds what it can."


class Batch:
    """References to one task's inputs, by id. Not a dataclass or a dict, so that Prefect does not walk through it."""

    def __init__(self, blobs: Mapping[str, Blob]) -> None:
        self.blobs = blobs

    def __len__(self) -> int:
        return len(self.blobs)

    def read(self, store: Store) -> Iterator[tuple[str, bytes]]:
        return read_blobs(store, self.blobs)


def batches(blobs: Mapping[str, Blob], rows: int = BATCH_ROWS) -> list[Batch]:
    """Cut the work into batches of about equal size, each reading from as few packs as possible."""
    count = max(1, -(-len(blobs) // rows))
    rows = -(-len(blobs) // count)
    cut: list[dict[str, Blob]] = []
    size = 0
    for key, blob in sorted(blobs.items(), key=lambda item: item[1]):
        if not cut or len(cut[-1]) >= rows or size + blob.length > BATCH_BYTES:
            cut.append({})
            size = 0
        cut[-1][key] = blob
        size += blob.length
    return [Batch(part) for part in cut]


def read_blobs(store: Store, blobs: Mapping[str, Blob]) -> Iterator[tuple[str, bytes]]:
    """Each id with its checked bytes, in storage order, with neighbours read in one request."""
    runs: list[list[tuple[str, Blob]]] = []
    for key, blob in sorted(blobs.items(), key=lambda item: item[1]):
        last = runs[-1][-1][1] if runs else None
        if last is None or last.pack != blob.pack or blob.offset - last.offset - last.length > GAP_BYTES:
            runs.append([])
        runs[-1].append((key, blob))
    for run in runs:
        first, last = run[0][1], run[-1][1]
        span = store.get(first.pack, (first.offset, last.offset + last.length))
        for key, blob in run:
            data = _cut(span, blob, first.offset)
            if zlib.crc32(data) != blob.crc:
                raise Damaged(blob.pack)
            yield key, data


def _cut(span: bytes, blob: Blob, start: int = 0) -> bytes:
    return span[blob.offset - start : blob.offset - start + blob.length]


class Spool(Mapping[str, bytes]):
    """Blobs copied once to a nameless temporary file, for random access to more data than memory holds."""

    def __init__(self, store: Store, blobs: Mapping[str, Blob]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the spool
        self._spans: dict[str, tuple[int, int]] = {}
        for key, data in read_blobs(store, blobs):
            self._spans[key] = (len(data), self._file.tell())
            self._file.write(data)
        self._file.flush()

    def __getitem__(self, key: str) -> bytes:
        return os.pread(self._file.fileno(), *self._spans[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._spans)

    def __len__(self) -> int:
        return len(self._spans)

    def __del__(self) -> None:
        self._file.close()


def encode_table(rows: Sequence[Row]) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    names = dict.fromkeys(name for row in rows for name in row)
    sink = pa.BufferOutputStream()
    table = pa.table({name: [row.get(name) for row in rows] for name in names})
    pq.write_table(table, sink, compression="zstd", write_statistics=False)
    return sink.getvalue().to_pybytes()


def decode_table(data: bytes) -> list[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False).to_pylist()


def put_named(store: Store, folder: str, data: bytes, suffix: str) -> str:
    """Store `data` under its own hash and return the key."""
    key = f"{folder}/{sha256(data)}{suffix}"
    store.put(key, data)
    return key


def get_named(store: Store, key: str) -> bytes:
    data = store.get(key)
    if sha256(data) != key.rpartition("/")[2][:64]:
        raise Damaged(key)
    return data


class Ledger:
    """Rows go in with an `id` and, optionally, bytes as `data`; they come out with `blob` in place of `data`.

    Parts are only ever added, so any number of tasks can append at once. Where an id repeats, the latest row counts.
    """

    def __init__(self, store: Store, folder: str) -> None:
        self.store = store
        self.folder = folder
        self._parts: dict[str, list[Row]] = {}
        self._merged: tuple[list[str], dict[str, Row]] = ([], {})  # some parts' keys, and their rows by id

    def append(self, rows: Iterable[Row]) -> str | None:
        """Write one part and return its key. The pack goes first, so a part that can be seen is complete."""
        now = time.time()
        table = [{"at": now, **row} for row in rows]
        if packed := [(row, data) for row in table if (data := row.pop("data", None)) is not None]:
            pack = put_named(self.store, self.folder, b"".join(data for _, data in packed), ".pack").rpartition("/")[2]
            offset = 0
            for row, data in packed:
                row.update(offset=offset, length=len(data), crc=zlib.crc32(data), pack=pack)
                offset += len(data)
        return put_named(self.store, self.folder, encode_table(table), ".parquet") if table else None

    def parts(self) -> dict[str, list[Row]]:
        """The rows of each readable part. A damaged part counts as work not done."""
        keys = [key for key in self.store.sizes(self.folder) if key.endswith(".parquet")]
        known = self._parts
        new = [key for key in keys if key not in known]
        with ThreadPoolExecutor(8) as pool:
            known = known | dict(zip(new, pool.map(self._read_part, new), strict=True))
        self._parts = {key: known[key] for key in keys}
        return self._parts

    def _read_part(self, key: str) -> list[Row]:
        try:
            rows = decode_table(get_named(self.store, key))
        except (Missing, Damaged):
            return []
        packs: dict[str, str] = {}  # one string a pack, not one a row
        for row in rows:
            pack, *place = (row.pop(name, None) for name in Blob._fields)
            row["blob"] = Blob(packs.setdefault(pack, f"{self.folder}/{pack}"), *place) if pack else None
        return rows

    def rows(self) -> Mapping[str, Row]:
        parts, (keys, merged) = self.parts(), self._merged
        if keys != list(parts):
            every = [row for rows in parts.values() for row in rows]
            merged = {row["id"]: row for row in sorted(every, key=lambda row: row["at"])}
            self._merged = list(parts), merged
        return merged

    def blobs(self, ids: Iterable[str] | None = None) -> dict[str, Blob]:
        """Where the bytes of `ids` lie (by default, of every row that has any)."""
        found = {key: row["blob"] for key, row in self.rows().items() if row["blob"]}
        try:
            return found if ids is None else {key: found[key] for key in ids}
        except KeyError as error:
            raise Missing(f"{error.args[0]} in {self.folder}") from None

    def rewrite(self, unwanted: Callable[[Row], bool], damaged: frozenset[str] = frozenset()) -> None:
        """Replace the parts that hold unwanted rows or point into `damaged` packs, keeping every other sound row."""
        replaced = set()
        for key, rows in self.parts().items():
            pack = _pack_of(rows)
            wanted = [dict(row) for row in rows if not unwanted(row)]
            if len(wanted) == len(rows) and pack not in damaged:
                continue
            data = b""
            if pack:
                replaced.add(pack)
                with suppress(Missing):
                    data = self.store.get(pack)
            sound = []
            for row in wanted:
                if blob := row.pop("blob"):
                    row["data"] = _cut(data, blob)
                    if zlib.crc32(row["data"]) != blob.crc:
                        continue
                sound.append(row)
            if self.append(sound) != key:
                self.store.delete(key)
        # Two parts share a pack when a retried task wrote the same bytes twice.
        for pack in replaced - self.packs():
            self.store.delete(pack)

    def copy_to(self, other: "Ledger") -> None:
        """Packs go first, as in `append`."""
        for key in sorted(self.store.sizes(self.folder), key=lambda key: key.endswith(".parquet")):
            other.store.put(f"{other.folder}/{key.rpartition('/')[2]}", self.store.get(key))

    def packs(self) -> set[str]:
        """The packs that some part points into."""
        return {pack for rows in self.parts().values() if (pack := _pack_of(rows))}


def _pack_of(rows: list[Row]) -> str | None:
    return next((row["blob"].pack for row in rows if row["blob"]), None)
