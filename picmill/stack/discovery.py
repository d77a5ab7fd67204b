"""How commands find the stack that `picmill up` runs in this folder or one above it."""

import json
import os
from pathlib import Path

from filelock import FileLock, Timeout

FOLDER = ".picmill-stack"
ADDRESSES = "running.json"
LOCK = "running.lock"


def running_stack() -> dict[str, str]:
    """The variables that lead to the stack; empty if none is running. `up` holds the lock for as long as it lives."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        file = folder / FOLDER / ADDRESSES
        if file.exists() and file.stat().st_uid == os.getuid():
            try:
                with FileLock(file.with_name(LOCK), timeout=0):
                    return {}
            except Timeout:
                return json.loads(file.read_text())
    return {}


def join_stack(store: str | Path | None) -> str | Path | None:
    """Point this process at the running stack, wherever the user has not chosen otherwise. Returns the store."""
    stack = running_stack()
    store = store or os.environ.get("PICMILL_STORE") or stack.get("PICMILL_STORE")
    if "PREFECT_API_URL" not in os.environ:
        os.environ.update({name: value for name, value in stack.items() if name.startswith("PREFECT_")})
    keys = {name: value for name, value in stack.items() if name.startswith("AWS_")}
    if keys and f"{store}/".startswith(f"{stack['PICMILL_STORE']}/"):
        os.environ.pop("AWS_SESSION_TOKEN", None)
        os.environ.update(keys)
    return store
