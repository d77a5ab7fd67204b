"""The operations that only read a project. They start no server."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from picmill.api.projects import Where, existing
from picmill.api.results import PastDataset, PastModel, Status, part_of
from picmill.report.standing import write_report

if TYPE_CHECKING:
    from picmill.inference.model import Answer, Model

EXPORT_SAMPLES = 8


def items(name: str, *, store: Where = None, version: str | None = None) -> Iterator[dict[str, Any]]:
    """Every input of a dataset version, kept or dropped."""
    project = existing(name, store)
    return (item.to_line() for item in project.items(project.dataset(version)))


def status(name: str, *, store: Where = None, version: str | None = None) -> Status:
    """The history of datasets and models, oldest first. `version` narrows it to one dataset or model."""
    project = existing(name, store)
    state = project.state()
    datasets, models = state.datasets, state.models
    if version:
        models = [
            model for model in models if version in (model.version[: len(version)], model.dataset[: len(version)])
        ]
        datasets = [project.dataset(models[0].dataset if models else version)]
    return {
        "name": project.name,
        "store": project.store.url,
        "current": state.promoted[-1] if state.promoted else None,
        "datasets": [part_of(record, PastDataset) for record in datasets],
        "models": [part_of(record, PastModel) | ({"metrics": None} if record.withdrawn else {}) for record in models],
        "damaged": state.damaged,
    }


def find_report(name: str, *, store: Where = None, version: str | None = None) -> Path:
    """A local file with the report on the current model, or on `version`."""
    project = existing(name, store)
    model = project.scored(version)
    if not model.report:
        from picmill.training.assessment import Assessment

        Assessment(project, model).report()
        model = project.model(model.version)
    return write_report(project, model)


def load(name: str | Path, *, store: Where = None, version: str | None = None) -> "Model":
    """A project's current model, or the one in an exported `.keras` or `.onnx` file. Its `predict` takes pictures."""
    from picmill.api.models import open_model

    model = open_model(name, store, version).model
    model.warm_up()
    return model


def predict(
    name: str | Path,
    paths: str | Path | Sequence[str | Path],
    *,
    store: Where = None,
    version: str | None = None,
    output: str | Path = "glyphs",
    csv: str | Path | None = None,
    sort: str | Path | None = None,
    explain: str | Path | None = None,
) -> Iterator["Answer"]:
    """An answer for each picture in the files, folders or URLs, from a project's model or an exported one.

    `csv` is a file for a table, `sort` a folder for copies by class, and `explain` one for pictures of the reasons.
    A glyph model writes its drawings to `output`.
    """
    from picmill.api.models import open_model
    from picmill.api.predicting import Predicting

    given = [str(paths)] if isinstance(paths, str | Path) else [str(path) for path in paths]
    places = [Path(place) if place else None for place in (csv, sort, explain)]
    return Predicting(open_model(name, store, version), Path(output), *places).lines(given)


def export_dataset(
    name: str, folder: str | Path, *, store: Where = None, version: str | None = None, format: str = "folders"
) -> int:
    """Write the kept pictures as class `folders` or `webdataset` shards. Returns how many."""
    from picmill.dataset.exporting import export

    project = existing(name, store)
    return export(project, project.dataset(version), Path(folder), format)


def export_model(name: str, file: str | Path, *, store: Where = None, version: str | None = None) -> float:
    """Write a model in the format that the suffix names. Returns its largest difference from the stored model."""
    from picmill.models.export.checked import export_model as write
    from picmill.training.files import whole_model
    from picmill.training.learnt import Learnt
    from picmill.training.stored_dataset import PictureStream, StoredDataset

    project = existing(name, store)
    model = project.model(version)
    stored = StoredDataset(project, project.dataset(model.dataset))
    whole = whole_model(project, model)
    Learnt.of(stored, model).write(whole.folder)
    return write(whole.folder, Path(file), list(PictureStream(stored, stored.split("train")[:EXPORT_SAMPLES])))
