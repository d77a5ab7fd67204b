"""Which server and keys a bucket is reached with: the stack's for the stack's own bucket, and else the user's."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from picmill.errors import RunError
from picmill.stack.discovery import BUCKET, stack_file


@dataclass(frozen=True)
class Access:
    file: Path | None  # the stack's private file; None leaves the choice to boto3
    variables: frozenset[tuple[str, str]] = field(repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Keys never travel. A worker reads the stack's file, or has keys of its own."""
        return _read, (self.file,)


def access_for(url: str) -> Access:
    stack = _read(stack_file()) if f"{url}/".startswith(f"s3://{BUCKET}/") else None
    # A stack that was given a store elsewhere runs no MinIO, and has no keys.
    return stack if stack and stack.variables else _read(None)


def _read(file: Path | None) -> Access:
    try:
        variables = json.loads(file.read_text()) if file else dict(os.environ)
    except OSError as error:
        raise RunError(
            f"Cannot read the stack's keys in {file}: {error.strerror}. "
            "Its store can be used only on its machine, by its user, while `picmill up` runs."
        ) from None
    return Access(file, frozenset(item for item in variables.items() if item[0].startswith("AWS_")))
