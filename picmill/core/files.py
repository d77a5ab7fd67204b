"""Handing files to the user: in folders, under names that came from elsewhere, or inside an address."""

import base64
import re
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from picmill.core.hashing import fingerprint, sha256

_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$')


def folder_names(labels: list[str]) -> dict[str, str]:
    """A label is text from a site or a table: it may not climb out of the folder, or share one with another label."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for label in labels:
        name = _UNSAFE.sub("_", label)[:60]
        names[label] = f"{name}-{fingerprint(label)[:6]}" if name.casefold() in taken or not name else name
        taken.add(name.casefold())
    return names


def write_new(folder: Path, name: str, data: bytes) -> Path:
    """Never overwrites. A file of that name with these bytes will do; beside one with others, the name gets a hash."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted = Path(_UNSAFE.sub("_", name) or "picture")
    stem, suffix = wanted.stem.encode(errors="replace")[:200].decode(errors="ignore"), wanted.suffix[:10]
    marked = f"{stem}-{sha256(data)[:8]}"
    for name in chain([stem, marked], (f"{marked}-{number}" for number in count(2))):
        path = folder / f"{name}{suffix}"
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(data)
            break
        if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
            break
    return path


def data_address(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
