"""How commands find the stack that `picmill up` runs in this folder or one above it."""

import json
import os
from pathlib import Path

from filelock import FileLock, Timeout

FOLDER = ".picmill-stack"
ADDRESSES = "running.json"
LOCK = "running.lock"
BUCKET = "picmill"
WORKERS_VARIABLE = "PICMILL_STACK_FILE"  # the stack's workers run flows in temporary folders


def stack_file() -> Path | None:
    """The private file of the running stack, if there is one. `up` holds the lock for as long as it lives."""
    if named := os.environ.get(WORKERS_VARIABLE):
        return Path(named)
    for folder in (Path.cwd(), *Path.cwd().parents):
        file = folder / FOLDER / ADDRESSES
        if file.exists() and file.stat().st_uid == os.getuid():
            try:
                with FileLock(file.with_name(LOCK), timeout=0):
                    return None
            except Timeout:
                return file
    return None


def running_stack() -> dict[str, str]:
    """The variables that lead to the stack; empty if none is running."""
    file = stack_file()
    return json.loads(file.read_text()) if file else {}


def join_stack(store: str | Path | None) -> str | Path | None:
    """Point this process at the running stack, wherever the user has not chosen otherwise. Returns the store.

    The AWS_* variables stay the user's: the stack's bucket finds its own keys.
    """
    stack = running_stack()
    if "PREFECT_API_URL" not in os.environ:
        os.environ.update({name: value for name, value in stack.items() if name.startswith("PREFECT_")})
    return store or os.environ.get("PICMILL_STORE") or stack.get("PICMILL_STORE")
