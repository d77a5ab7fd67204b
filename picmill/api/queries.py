"""The operations that only read a project. They start no server."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from picmill.api.projects import Where, existing
from picmill.api.results import PastDataset, PastModel, Status, part_of
from picmill.report.standing import write_report

if TYPE_CHECKING:
    from picmill.inference.model import Answer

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


def predict(
    name: str,
    paths: str | Path | Sequence[str | Path],
    *,
    store: Where = None,
    version: str | None = None,
    output: str | Path = "glyphs",
) -> Iterator["Answer"]:
    """An answer for each picture in the files, folders or URLs. A glyph model writes its drawings to `output`."""
    from picmill.api.predicting import predict_all

    project = existing(name, store)
    given = [str(paths)] if isinstance(paths, str | Path) else [str(path) for path in paths]
    return predict_all(project, project.model(version), given, Path(output))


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
    from picmill.training.files import model_folder
    from picmill.training.stored_dataset import PictureStream, StoredDataset

    project = existing(name, store)
    model = project.model(version)
    stored = StoredDataset(project, project.dataset(model.dataset))
    with model_folder(project, model) as folder:
        return write(folder, Path(file), list(PictureStream(stored, stored.split("train")[:EXPORT_SAMPLES])))
