"""Training one model on a stored dataset version."""

import logging
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from picmill.core.errors import StoreChanged, UserError
from picmill.core.hashing import fingerprint, fraction
from picmill.core.item import Item
from picmill.evaluation.predictions import Predictions
from picmill.evaluation.scores import score
from picmill.models import training
from picmill.models.examples import Assignment
from picmill.models.plan import Plan
from picmill.models.predictor import Predictor
from picmill.models.presets import Facts, choose
from picmill.models.runtime.hardware import gpus
from picmill.recipe.model import Model
from picmill.store.forget_list import ForgetList
from picmill.store.project import Project
from picmill.store.records import DatasetRecord, ModelRecord, State
from picmill.training.files import MirroredFolder, drop_checkpoints, store_folder
from picmill.training.stored_dataset import PictureStream, RunBatches, StoredDataset, in_turn
from picmill.training.versions import model_version

log = logging.getLogger(__name__)

_one_training = threading.Lock()  # Keras' seeds and precision are global to a process


class Job:
    def __init__(self, project: Project, dataset: DatasetRecord, recipe: str, settings: Model) -> None:
        self.project = project
        self.forgotten = ForgetList(project.store)
        self.stored = StoredDataset(project, dataset)
        self.recipe_version = recipe
        self.settings = settings
        self.version = model_version(dataset, settings)
        self.training, self.val = _covering(self.stored.split("train"), self.stored.split("val"))
        self.classes = _classes(self.training)
        self._check()
        self.plan = choose(settings, Facts(**dataset.facts), gpus() > 0)

    def _check(self) -> None:
        labels, splits = _classes(self.stored.split("train", "val", "test")), self.stored.dataset.splits
        if len(labels) < 2:
            found = f"only one class ({labels[0]})" if labels else "no classes"
            raise UserError(
                f"{self.project.name} has {found}, and training needs two or more. Put each class in a folder of "
                "its own, or use `picmill build` for the dataset alone."
            )
        if len(self.classes) < 2 or not splits["test"]:
            raise UserError(
                f"{self.project.name} has too few pictures, people or years to train and test on: "
                f"{splits['train']} for training, in {len(self.classes)} classes, and {splits['test']} for testing. "
                "Add pictures, or change the recipe's `split`: another `seed` deals the sides afresh."
            )
        if self.settings.ordered and (strays := sorted(set(labels) - set(self.settings.ordered))):
            raise UserError(f"`model.ordered` lacks the classes {', '.join(strays)}. List every class in its place.")
        if self.settings.cross_validate and len(self._folds()) < 2:
            raise UserError("`model.cross_validate` needs folds that came with the data, such as Adience's.")

    def embed(self, run: RunBatches = in_turn, test: bool = True) -> tuple[int, float]:
        """Returns how many pictures lacked features, and the seconds that they took."""
        started, count = time.monotonic(), 0
        if self.plan.method == "frozen":
            count = self.stored.embed(self.plan, self.stored.split("train", "val"), False, run)
            count += self.stored.embed(self.plan, self.stored.split("test"), True, run) if test else 0
        return count, time.monotonic() - started

    def train(self, embedding_seconds: float) -> None:
        log.info("%s", self.plan.why)
        folds = [self._score_fold(fold) for fold in self._folds()] if self.settings.cross_validate else []
        with self._assignment("model", self.plan, self.training, self.val) as assignment:
            trained = training.train(assignment)
            figures = score(Predictions(self.val, self.classes, trained.val_outputs)) if self.val else None
            details = {
                "plan": self.plan.model_dump(mode="json"),
                "seconds": embedding_seconds + trained.seconds,
                "history": trained.history,
                "notes": trained.notes,
                "folds": folds,
                "validation": figures and {"accuracy": figures.accuracy, "interval": figures.interval},
                "gpus": gpus(),
            }
            self._record(assignment.folder, details, self.version, self.plan)

    def refit(self, model: ModelRecord) -> None:
        """Repeat `model` on every split, with the choices that it made."""
        details = self.project.get_json(model.training)
        plan, everything = Plan(**details["plan"]), self.stored.split("train", "val", "test")
        with self._assignment("refit", plan, everything, []) as assignment:
            training.refit(assignment, details["history"])
            self._record(assignment.folder, details, fingerprint(model.version, "refit"), plan, model)

    @contextmanager
    def _assignment(self, part: str, plan: Plan, train: list[Item], val: list[Item]) -> Iterator[Assignment]:
        classes = _classes(train)
        sets = self.stored.examples(plan, classes, train), self.stored.examples(plan, classes, val)
        # The plan is in the name because another machine may choose another, which this checkpoint would not fit.
        name = f"{self.version}/{part}-{fingerprint(plan.model_dump(mode='json'))[:6]}"
        with _one_training, tempfile.TemporaryDirectory(prefix="picmill-") as scratch:
            folder, work = Path(scratch, "model"), MirroredFolder(self.project, name, Path(scratch, "work"))
            yield Assignment(plan, classes, *sets, folder, work.folder, work.save, self.stored.references(classes))

    def _folds(self) -> list[int]:
        return sorted({item.fold for item in self.stored.items if item.kept and item.fold is not None})

    def _score_fold(self, fold: int) -> float:
        everything, split = self.stored.split("train", "val", "test"), self.project.recipe(self.recipe_version).split
        held = [item for item in everything if item.fold == fold]
        units = {item.unit for item in held}
        rest = [item for item in everything if item.unit not in units]
        carved = {item.unit for item in rest if fraction(split.seed, "val", item.unit) < split.val / (1 - split.test)}
        train, val = _covering([i for i in rest if i.unit not in carved], [i for i in rest if i.unit in carved])
        with self._assignment(f"fold{fold}", self.plan, train, val) as assignment:
            training.train(assignment)
            frozen = self.plan.method == "frozen"
            features = self.stored.features(self.stored.features_ledger(self.plan), held) if frozen else None
            model = Predictor(assignment.folder)
            outputs = model.predict(PictureStream(self.stored, held), features)
        return float(Predictions(held, model.classes, outputs.probabilities).right.mean())

    def _record(
        self, folder: Path, details: dict[str, Any], version: str, plan: Plan, repeats: ModelRecord | None = None
    ) -> None:
        record = ModelRecord(
            version=version,
            dataset=self.stored.dataset.version,
            recipe=self.recipe_version,
            title=f"{plan.title}, refit on all data" if repeats else plan.title,
            why=plan.why,
            files=store_folder(self.project, folder),
            training=self.project.put_json(details),
            features=self.stored.features_ledger(plan) if plan.method == "frozen" else None,
            refit_of=repeats and repeats.version,
            metrics=repeats and repeats.metrics,
            passed=repeats and repeats.passed,
            reason=repeats and f"It repeats {repeats.version} on every split, and carries that model's score.",
        )

        def add(state: State) -> None:
            forgotten = ForgetList(self.project.store)
            if forgotten.version != self.forgotten.version and any(
                item.original in forgotten for item in self.stored.items
            ):
                drop_checkpoints(self.project, self.version)
                raise StoreChanged("Pictures were forgotten during training, so the model was discarded. Run again.")
            if not state.model(version):
                state.models.append(record)
                if repeats and state.in_use(repeats.version):
                    state.promoted[-1] = version

        self.project.update(add)
        drop_checkpoints(self.project, self.version)


def _covering(train: list[Item], val: list[Item]) -> tuple[list[Item], list[Item]]:
    """A class with validation pictures only is trained on them: a model must not lack it."""
    trained = set(_classes(train))
    return train + [item for item in val if item.label not in trained], [item for item in val if item.label in trained]


def _classes(items: Sequence[Item]) -> list[str]:
    return sorted({item.label for item in items if item.label is not None})
