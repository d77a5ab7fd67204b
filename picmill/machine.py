"""What picmill uses of the machine that it runs on."""

import os
from pathlib import Path


def cache_folder(*parts: str) -> Path:
    """A folder for things that can be made or downloaded again."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "picmill"
    folder = Path(os.environ.get("PICMILL_CACHE") or default).joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
