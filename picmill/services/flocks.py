"""File locks that can be shared, and looked at without disturbing others who look. filelock's can do neither."""

import fcntl
from pathlib import Path
from typing import IO, Any


def try_lock(file: IO[Any], shared: bool = False) -> bool:
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    """Whether some process holds the lock exclusively."""
    try:
        with path.open() as file:
            return not try_lock(file, shared=True)
    except FileNotFoundError:
        return False
