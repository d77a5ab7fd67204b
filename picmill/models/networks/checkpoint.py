"""The state of a network's training after an epoch, in one file that is replaced in one step."""

import json
import logging
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from picmill.models.examples import History

log = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.npz"


@dataclass
class Progress:
    history: History = field(default_factory=list)
    seconds: float = 0.0
    best_epoch: int = 0
    best_weights: list[np.ndarray] = field(default_factory=list)
    """Empty while the best epoch is the latest."""


def save(work: Path, key: str, progress: Progress, values: list[np.ndarray]) -> None:
    about = {"key": key, "history": progress.history, "seconds": progress.seconds, "best_epoch": progress.best_epoch}
    arrays: dict[str, Any] = {f"now{index}": value for index, value in enumerate(values)}
    arrays |= {f"best{index}": value for index, value in enumerate(progress.best_weights)}
    partial = work / f"partial-{CHECKPOINT}"
    np.savez(partial, about=json.dumps(about), **arrays)
    partial.replace(work / CHECKPOINT)


def load(work: Path, key: str) -> tuple[Progress, list[np.ndarray]] | None:
    """None unless `work` holds a whole checkpoint of the training that `key` names."""
    if not (work / CHECKPOINT).exists():
        return None
    try:
        with np.load(work / CHECKPOINT) as file:
            about = json.loads(str(file["about"]))
            if about.pop("key") != key:
                return None
            now, best = ([file[name] for name in file.files if name.startswith(kind)] for kind in ("now", "best"))
    except (zipfile.BadZipFile, EOFError, ValueError):
        log.warning("The checkpoint is damaged, so training starts again.")
        return None
    return Progress(**about, best_weights=best), now
