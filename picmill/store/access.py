"""Which server and keys a bucket is reached with: the stack's for the stack's own bucket, and else the user's."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from picmill.core.errors import RunError
from picmill.services.discovery import WORKERS_VARIABLE, in_bucket, remembered_store, stack_file, stack_folder
from picmill.services.standby import KEYS, keys_file


@dataclass(frozen=True)
class Access:
    file: Path | None  # the stack's private file; None leaves the choice to boto3
    variables: frozenset[tuple[str, str]] = field(repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Keys never travel. A worker reads the stack's file, or has keys of its own."""
        if self.file and self.file.name == KEYS:
            return _reach, (self.file.parent,)
        return _read, (self.file,)

    def renewed(self) -> "Access":
        """After a failure to connect. A stack's MinIO moves to another port when `up` starts or stops."""
        if self.file is None or WORKERS_VARIABLE in os.environ:  # the stack's own processes end with it
            return self
        found = _reach(self.file.parent)
        return found if found.variables else self


def access_for(url: str) -> Access:
    stack = None
    if in_bucket(url):
        if file := stack_file():
            stack = _read(file)
        elif (folder := stack_folder()) and in_bucket(remembered_store(folder)):
            stack = _reach(folder)
    # A stack that was given a store elsewhere runs no MinIO, and has no keys.
    return stack if stack and stack.variables else _read(None)


def _reach(folder: Path) -> Access:
    # Another machine has no such folder, and `_read` says so.
    return _read(keys_file(folder) if os.access(folder, os.W_OK) else folder / KEYS)


def _read(file: Path | None) -> Access:
    try:
        variables = json.loads(file.read_text()) if file else dict(os.environ)
    except OSError as error:
        raise RunError(
            f"Cannot read the stack's keys in {file}: {error.strerror}. "
            "Its store can be used only on its machine, by its user, while `picmill up` runs."
        ) from None
    return Access(file, frozenset(item for item in variables.items() if item[0].startswith("AWS_")))
