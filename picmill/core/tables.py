"""Tables for spreadsheets."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay numbers."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with path.open("w", encoding="utf-8", newline="") as file:
        # Quoting all text stops a spreadsheet that splits at semicolons or tabs from finding a formula inside a cell.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        if columns:
            writer.writerow(map(_inert, columns))
        writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def _inert(value: object) -> object:
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))):
        return f"'{value}"
    return value
