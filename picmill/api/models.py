"""From a project's name, or an exported file, to a model."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from picmill.api.projects import Where, existing
from picmill.core.errors import UserError
from picmill.inference.model import Model
from picmill.models.export.packing import ABOUT, SUFFIXES, unpack
from picmill.store.project import Project
from picmill.store.records import ModelRecord
from picmill.training.files import whole_model


@dataclass(frozen=True)
class Opened:
    """For a file, it has no project and no record."""

    model: Model
    project: Project | None = None
    record: ModelRecord | None = None


def is_export(name: str | Path) -> bool:
    """Of any format, and not a project's name."""
    path = Path(name).expanduser()
    return (path / "assets.extra" / ABOUT).exists() if path.is_dir() else path.suffix.lower() in (*SUFFIXES, ".tflite")


def open_model(name: str | Path, store: Where, version: str | None) -> Opened:
    if not is_export(name):
        project = existing(str(name), store)
        record = project.model(version)
        return Opened(whole_model(project, record), project, record)
    path = Path(name).expanduser()
    if path.is_dir() or path.suffix.lower() not in SUFFIXES:
        raise UserError(f"picmill loads {' and '.join(SUFFIXES)} exports, and {name} is neither. Export one of those.")
    if not path.exists():
        raise UserError(f"There is no file {name}. Check the path, or write one with `picmill export model`.")
    if version:
        raise UserError(f"{name} holds one model, so --version cannot choose another. Name its project instead.")
    return Opened(Model(partial(unpack, path)))
