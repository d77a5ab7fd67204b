"""How commands find the stack of this folder or one above it, whether or not `picmill up` runs."""

import json
import os
from pathlib import Path

from picmill.services.flocks import is_held

FOLDER = ".picmill-stack"
ADDRESSES = "running.json"
LOCK = "running.lock"
REMEMBERED = "store.json"
PASSWORDS = "passwords.json"
DATA = "minio"
BUCKET = "picmill"
WORKERS_VARIABLE = "PICMILL_STACK_FILE"  # the stack's workers run flows in temporary folders


def stack_folder() -> Path | None:
    """The nearest stack that has ever started."""
    if named := os.environ.get(WORKERS_VARIABLE):
        return Path(named).parent
    for parent in (Path.cwd(), *Path.cwd().parents):
        folder = parent / FOLDER
        if folder.is_dir() and folder.stat().st_uid == os.getuid() and (_runs(folder) or remembered_store(folder)):
            return folder
    return None


def _runs(folder: Path) -> bool:
    """`up` holds the lock for as long as it lives."""
    return (folder / ADDRESSES).exists() and is_held(folder / LOCK)


def stack_file() -> Path | None:
    """The private file of the running stack, if there is one."""
    if named := os.environ.get(WORKERS_VARIABLE):
        return Path(named)
    folder = stack_folder()
    return folder / ADDRESSES if folder and _runs(folder) else None


def running_stack() -> dict[str, str]:
    """The variables that lead to the stack; empty if none is running."""
    file = stack_file()
    try:
        return json.loads(file.read_text()) if file else {}
    except FileNotFoundError:  # it has just begun to stop
        return {}


def remember_store(folder: Path, store: str) -> None:
    write_private(folder / REMEMBERED, {"store": store})


def remembered_store(folder: Path) -> str | None:
    """The store of the stack's last start. An earlier picmill noted none, but its bucket is a folder of MinIO's."""
    if (folder / REMEMBERED).exists():
        return str(json.loads((folder / REMEMBERED).read_text())["store"])
    return f"s3://{BUCKET}" if (folder / DATA / BUCKET).is_dir() else None


def stack_store() -> str | None:
    folder = stack_folder()
    return (running_stack().get("PICMILL_STORE") or remembered_store(folder)) if folder else None


def in_bucket(url: str | None) -> bool:
    return f"{url}/".startswith(f"s3://{BUCKET}/")


def chosen_store(store: str | Path | None) -> str | Path | None:
    """The stack's, unless the user has chosen another."""
    return store or os.environ.get("PICMILL_STORE") or stack_store()


def write_private(file: Path, value: dict[str, str]) -> None:
    draft = file.with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(value, indent=1))
    draft.replace(file)
