"""Model folders and training checkpoints, between the store and a local disk."""

import io
import logging
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from picmill.core.machine import link_or_copy
from picmill.inference.folder import About
from picmill.inference.model import Model
from picmill.models.backbones.features import cached_backbone
from picmill.models.card import BACKBONE, CARD, Card
from picmill.models.predictor import Predictor
from picmill.store.backend import Missing
from picmill.store.project import Project
from picmill.store.records import ModelRecord

log = logging.getLogger(__name__)


def store_folder(project: Project, folder: Path) -> dict[str, str]:
    """Models that share a backbone share its object."""
    present = project.store.sizes(f"{project.folder}/objects")
    files, backbone = {}, f"{Card.read(folder).backbone}{Path(BACKBONE).suffix}"
    for path in sorted(folder.iterdir()):
        stored = path.name == BACKBONE and project.key(backbone) in present
        files[path.name] = backbone if stored else project.put(path.read_bytes(), path.suffix)
    return files


def fetch_files(project: Project, model: ModelRecord, folder: Path, without: str | None = None) -> None:
    for name, stored in sorted(model.files.items(), key=lambda entry: entry[0] != CARD):
        if name == without:
            continue
        if name == BACKBONE and (cached := cached_backbone(Card.read(folder))):
            link_or_copy(cached, folder / name)
        else:
            (folder / Path(name).name).write_bytes(project.get(stored))


@contextmanager
def predictor(project: Project, model: ModelRecord, without: str | None = None) -> Iterator[Predictor]:
    with tempfile.TemporaryDirectory(prefix="picmill-") as folder:
        fetch_files(project, model, Path(folder), without)
        yield Predictor(Path(folder))


def whole_model(project: Project, model: ModelRecord) -> Model:
    """It needs the store no more."""
    recipe, doubts = project.recipe(project.dataset(model.dataset).recipe), []
    if model.metrics and model.metrics.verdict == "inconclusive":
        doubts.append(model.metrics.sentence)
    if model.forgotten:
        doubts.append("This model was trained on pictures that were since forgotten. `picmill run` replaces it.")

    def fill(folder: Path) -> None:
        fetch_files(project, model, folder)
        warning = " ".join(doubts) or None
        about = About(
            name=project.name, version=model.version, pictures=recipe.pictures, faces=recipe.faces, warning=warning
        )
        about.write(folder)

    return Model(fill)


class MirroredFolder:
    """A training's working folder, mirrored to the store after each epoch so that any worker can resume it."""

    def __init__(self, project: Project, name: str, folder: Path) -> None:
        self._project = project
        self._checkpoint = f"{project.folder}/checkpoints/{name}/work.tar"
        self._logs = f"{project.folder}/logs/{name}"
        self.folder = folder
        folder.mkdir()
        try:
            with tarfile.open(fileobj=io.BytesIO(project.store.get(self._checkpoint))) as archive:
                archive.extractall(folder, filter="data")
        except Missing:
            pass
        except tarfile.TarError:  # what came out whole is still used: the checkpoint has checksums of its own
            log.warning("The saved training state is damaged, so training may start again.")

    def save(self) -> None:
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w") as archive:
            archive.add(self.folder, ".")
        self._project.store.put(self._checkpoint, data.getvalue())
        logs = self.folder / "logs"
        for path in logs.rglob("*"):
            if path.is_file():
                self._project.store.put(f"{self._logs}/{path.relative_to(logs).as_posix()}", path.read_bytes())


def drop_checkpoints(project: Project, version: str) -> None:
    for key in project.store.sizes(f"{project.folder}/checkpoints/{version}"):
        project.store.delete(key)
