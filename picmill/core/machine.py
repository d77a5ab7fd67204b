"""What picmill uses of the machine that it runs on."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

_SIZES = "sizes.json"


def cache_folder(*parts: str) -> Path:
    """A folder for things that can be made or downloaded again."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "picmill"
    folder = Path(os.environ.get("PICMILL_CACHE") or default).joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def made_once(folder: Path, make: Callable[[Path], None]) -> Path:
    """Fills a cached `folder` unless it is whole. Other processes wait for it, and never see it half made."""
    if not is_whole(folder):
        from filelock import FileLock

        with FileLock(f"{folder}.lock"):
            if not is_whole(folder):
                unfinished = Path(f"{folder}.partial")
                shutil.rmtree(unfinished, ignore_errors=True)
                unfinished.mkdir()
                make(unfinished)
                files = (file for file in unfinished.rglob("*") if file.is_file())
                sizes = {str(file.relative_to(unfinished)): file.stat().st_size for file in files}
                (unfinished / _SIZES).write_text(json.dumps(sizes))
                shutil.rmtree(folder, ignore_errors=True)
                unfinished.rename(folder)
    return folder


def is_whole(folder: Path) -> bool:
    """Whether all that `made_once` put there still has its size. Cleaners delete or empty files, and keep folders."""
    try:
        sizes = json.loads((folder / _SIZES).read_bytes())
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
