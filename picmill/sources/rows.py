"""Tables as people save them: any usual separator, a title above the header, blank rows, loosely spelt names."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

from picmill.core.errors import UserError
from picmill.sources.files import opened

SEPARATORS = (",", "\t", ";", "|")
HEADER_LINES = 50
MAX_LINE = 64 << 20  # characters: a row of pixels, 4,000 by 4,000
ROW_MARK = re.compile(r"://|\w\.[A-Za-z]{3,4}\b|(?:\d+ ){3}")  # a URL, a file name or pixels
NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "\\n"}
USUAL_NAMES = {
    "url": ("url", "image_url", "img_url", "picture_url", "photo_url", "urls", "link", "src", "image"),
    "path": ("path", "file_path", "image_path", "img_path", "file_name", "file", "image", "image_name", "img"),
    "pixels": ("pixels",),
    "label": ("label", "class", "class_name", "category", "emotion", "labels", "target"),
    "split": ("split", "usage", "subset", "partition"),
    "group": ("group", "group_id", "person", "person_id", "subject_id", "patient_id"),
    "year": ("year",),
    "licence": ("licence", "license"),
    "author": ("author", "creator"),
}
ABOUT = ("label", "split", "group", "year", "licence", "author")

Cells = dict[str, str | None]
Row = tuple[int, Cells | None]  # its line, and its cells by role; None when it has more cells than the header
Records = Iterator[tuple[int, list[str]]]


class Wanted:
    """The columns to look for, by role. A table needs one of `needed`, and each that the user has `named`."""

    def __init__(self, needed: Sequence[str], optional: Sequence[str], named: Mapping[str, str | None]) -> None:
        self.named = {role: name for role, name in named.items() if name}
        if unused := [role for role in self.named if role not in (*needed, *optional)]:
            raise UserError(f"This kind of source has no use for columns.{unused[0]}. Name {' or '.join(needed)}.")
        self.needed = [role for role in needed if role in self.named] or list(needed)
        self.names = {
            role: [self.named[role]] if role in self.named else list(USUAL_NAMES[role])
            for role in (*self.needed, *optional)
        }

    def find(self, header: Sequence[str]) -> dict[str, int] | None:
        """Each role's column, or None if this is not the header."""
        plain = [_plain(cell) for cell in header]
        taken = {_plain(name) for name in self.named.values()}
        columns = {}
        for role, names in self.names.items():
            free = (name for name in map(_plain, names) if role in self.named or name not in taken)
            if name := next((name for name in free if name in plain), None):
                columns[role] = plain.index(name)
        return columns if columns.keys() & self.needed else None

    def check(self, header: Sequence[str], columns: dict[str, int], path: Path) -> None:
        plain = [_plain(cell) for cell in header]
        if absent := [name for role, name in self.named.items() if role not in columns]:
            raise UserError(f"{path} has no column {absent[0]!r}. Its columns are {_listed(header)}.")
        if twice := [header[at] for at in columns.values() if plain.count(plain[at]) > 1]:
            raise UserError(f"{path} has two columns called {twice[0]!r}. Rename one.")

    def lacking(self, path: Path, seen: str) -> UserError:
        names = " or ".join(repr(self.names[role][0]) for role in self.needed)
        return UserError(
            f"{path} has no column {names}. {seen} Add a header row, or name the column under the source's `columns`."
        )


def read_rows(
    path: Path, wanted: Wanted, encoding: str, bare: Callable[[str], Cells | None] | None = None
) -> Iterator[Row]:
    """The table's rows, streamed. `bare` reads a line of a file that has no header, if it can."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UserError(f"{path} is a spreadsheet. Save it as CSV UTF-8.")
    empty = True
    is_parquet = path.suffix.lower() in (".parquet", ".pq")
    for row in _parquet_rows(path, wanted) if is_parquet else _text_rows(path, wanted, encoding, bare):
        empty = False
        yield row
    if empty:
        raise UserError(f"{path} has a header but no rows.")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _listed(header: Sequence[str]) -> str:
    return ", ".join(repr(name[:30]) for name in header[:20])


def _value(cell: str) -> str | None:
    cell = cell.strip()
    if len(cell) > 20:
        return cell
    # A column of whole numbers with one gap comes back from a data frame as 3.0.
    return None if cell.lower() in NO_VALUE else re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", cell)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with opened(path) as stream:
        text = io.TextIOWrapper(stream, encoding, newline="")
        try:
            while line := text.readline(MAX_LINE):
                if "\0" in line:
                    raise UserError(f"{path} holds NUL bytes. If it is text, set the source's `encoding` to utf-16-le.")
                if len(line) == MAX_LINE:
                    raise UserError(f"{path} has a line of over {MAX_LINE >> 20} MiB. Check that it is a table.")
                yield line.lstrip("\ufeff")
        except UnicodeError:
            raise UserError(
                f"{path} is not text in the encoding {encoding.removesuffix('-sig')}. Save it as UTF-8, or set the "
                "source's `encoding`, such as utf-16, cp1252 or cp932."
            ) from None


def _text_rows(path: Path, wanted: Wanted, encoding: str, bare: Callable[[str], Cells | None] | None) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    lines = _lines(path, encoding)
    top = list(islice(lines, HEADER_LINES))
    best: tuple[int, str, list[str], dict[str, int]] | None = None
    for at, line in enumerate(top):
        if bare and not best and bare(line):
            yield from _bare_rows(chain(top[at:], lines), at, bare)
            return
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            columns = wanted.find(header)
            # A title such as "Images" can look like a header of one column, so the fullest candidate wins.
            if columns and (not best or len(columns) > len(best[3])):
                best = at, separator, header, columns
    if not best:
        first = next((line.strip() for line in top if line.strip()), None)
        raise wanted.lacking(path, f"Its first line is {first[:80]!r}.") if first else UserError(f"{path} is empty.")
    at, separator, header, columns = best
    wanted.check(header, columns, path)
    # In a list of one column, a comma is part of the value.
    records = _records(chain(top[at + 1 :], lines), at + 1, separator if len(header) > 1 else "\t", len(header), path)
    yield from _table_rows(records, header, columns, path)


def _bare_rows(lines: Iterable[str], skipped: int, bare: Callable[[str], Cells | None]) -> Iterator[Row]:
    for number, line in enumerate(lines, skipped + 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield number, bare(line)


def _records(lines: Iterable[str], skipped: int, separator: str, width: int, path: Path) -> Records:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = skipped + 1
    try:
        for cells in reader:
            # A caption may run over several lines. Where those look like rows, a stray quote has swallowed them.
            for cell in _multiline(cells):
                if any(line.count(separator) >= width - 1 and ROW_MARK.search(line) for line in cell.splitlines()[1:]):
                    raise _open_quote(path, start)
            yield start, cells
            start = skipped + reader.line_num + 1
    except csv.Error:
        raise _open_quote(path, start) from None


def _multiline(cells: list[str]) -> Iterator[str]:
    return (cell for cell in cells if "\n" in cell or "\r" in cell)


def _open_quote(path: Path, line: int) -> UserError:
    return UserError(f"{path}, line {line}: a quoted value runs on over the next lines. Close its quote.")


def _table_rows(records: Records, header: list[str], columns: dict[str, int], path: Path) -> Iterator[Row]:
    for number, cells in records:
        filled = [cell for cell in cells if cell and not cell.isspace()]
        if not filled or cells == header or (len(filled) == 1 and cells[0].startswith("# ")):
            continue
        if any(map(str.strip, cells[len(header) :])):
            yield number, None
            continue
        row = {role: _value(cells[at]) if at < len(cells) else None for role, at in columns.items()}
        if any(_multiline([value for role, value in row.items() if value and role != "author"])):
            raise _open_quote(path, number)
        yield number, row


def _parquet_rows(path: Path, wanted: Wanted) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as table:
            header = table.schema_arrow.names
            columns = wanted.find(header)
            if not columns:
                raise wanted.lacking(path, f"Its columns are {_listed(header)}.")
            wanted.check(header, columns, path)
            batches = table.iter_batches(4096, columns=sorted({header[at] for at in columns.values()}))
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                yield number, {role: _value(_text(row[header[at]])) for role, at in columns.items()}
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path} as Parquet: {error}") from None


def _text(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
