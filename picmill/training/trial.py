"""Scoring a finished model on new labelled pictures. They are built in a temporary store, and its own is only read."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from picmill.core import progress
from picmill.core.errors import StoreChanged, UserError
from picmill.core.hashing import sha256
from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.core.wording import counted, listed
from picmill.dataset.preparing import lending, pictures_ledger
from picmill.dataset.relating import Relating
from picmill.evaluation.caveats import caveats_on_new
from picmill.evaluation.novelty import leave_out_known, match_classes
from picmill.evaluation.predictions import Predictions
from picmill.evaluation.scores import Scores, score
from picmill.inference.model import Model
from picmill.recipe.model import Model as ModelSettings
from picmill.recipe.recipe import Recipe, Split
from picmill.report.page import OnNew, installed_versions, render_evaluation
from picmill.store.backend import Store
from picmill.store.forget_list import ForgetList, copy_forget_list
from picmill.store.opening import open_store
from picmill.store.pages import evaluations_folder
from picmill.store.project import Project
from picmill.store.records import ModelRecord
from picmill.targets.classes import Outputs
from picmill.training.learnt import Learnt
from picmill.training.similar import Similar, explainer
from picmill.training.stored_dataset import PictureStream, StoredDataset, sides_learnt_by

_ALL_SIDES = "These pictures came with a split of their own. It is ignored, and every side is scored."


@dataclass(frozen=True)
class Tried:
    items: Sequence[Item]
    scores: Scores
    notes: list[str]
    report: Path


class Trial:
    """`store` is the one at hand. `record` is the model's own there, if it has one."""

    def __init__(self, model: Model, store: Store, record: ModelRecord | None, recipe: Recipe) -> None:
        self._model, self._store, self._record = model, store, record
        self._forgotten = ForgetList(store)
        # A random deal keeps each unit whole, so no picture is lost as a leak. The sides themselves are not used.
        split = Split(by="random", scenes=recipe.split.scenes)
        own = {"name": model.name, "pictures": model.about.pictures, "faces": model.about.faces}
        self._recipe = recipe.model_copy(update=own | {"split": split, "model": ModelSettings(), "dask": None})

    @cached_property
    def _trained_on(self) -> StoredDataset | None:
        project = Project(self._store, self._model.name)
        return StoredDataset(project, project.dataset(self._record.dataset)) if self._record else None

    @contextmanager
    def project(self) -> Iterator[Project]:
        """A temporary one, ready to build. It has the model's name, by which groups are forgotten."""
        ready = self._model.about.preparer(self._model.folder)
        with tempfile.TemporaryDirectory(prefix="picmill-") as folder, lending(self._recipe, ready):
            project = Project(open_store(Path(folder, ".store")), self._model.name)  # hidden from a source around it
            project.register(self._recipe)
            copy_forget_list(self._store, project.store)
            if self._trained_on:
                self._bring_pictures(self._trained_on, project)
            yield project

    def _bring_pictures(self, stored: StoredDataset, project: Project) -> None:
        """A build takes them for pictures that have left its sources, and seeks their copies and scenes too."""
        theirs, ours = Relating(stored.project, stored.dataset.pictures, self._recipe), self._relating(project)
        stored.ledger.copy_to(project.ledger(pictures_ledger(self._recipe)))
        stored.project.ledger(theirs.signatures).copy_to(project.ledger(ours.signatures))
        stored.project.ledger(theirs.matches).copy_to(project.ledger(ours.matches))

    def _relating(self, project: Project) -> Relating:
        return Relating(project, pictures_ledger(self._recipe), self._recipe)

    def score(self, project: Project) -> Tried:
        """Once `project` is built."""
        new, model, record = StoredDataset(project, project.dataset()), self._model, self._record
        respelt, learnt = match_classes(new.items, model.classes), Learnt.read(model.folder)
        sides = sides_learnt_by(record) if record else ()
        earlier = leave_out_known(
            new.items,
            self._trained_on.items if self._trained_on else [],
            sides,
            self._relating(project).among_signed(),
            learnt.among(new.ledger.rows()),
        )
        if not (test := new.split("test")):
            raise UserError(f"No picture is left to score. {_left_out(new.items)} Give it pictures that are new to it.")
        with progress.step("Scoring", len(test)):
            outputs = model.predictor.predict(PictureStream(new, test))
        answers = Predictions(test, model.classes, outputs.probabilities, outputs.unfamiliar)
        doubts = caveats_on_new(new.items, earlier, sides, model.classes, respelt, faces=model.about.faces is not None)
        if unchecked := self._unchecked(learnt):
            doubts = {"unchecked": unchecked} | doubts
        stored = self._trained_on
        ordered = stored.project.recipe(record.recipe).model.ordered if stored and record else learnt.ordered
        scores = score(answers, ordered=ordered, caveats=doubts, own=self._own_metrics(answers, outputs))
        notes = [*new.dataset.notes, *[_ALL_SIDES] * any(item.given_split in ("train", "val") for item in new.items)]
        return Tried(new.items, scores, notes, self._report(new, answers, outputs, scores, notes, unchecked))

    def _own_metrics(self, answers: Predictions, outputs: Outputs) -> dict[str, float]:
        """The target has no reference for a class that the model lacks."""
        if not len(known := np.flatnonzero(answers.truth < len(answers.classes))):
            return {}
        judged = Outputs(outputs.probabilities[known], outputs.exported[known])
        return self._model.predictor.target.metrics(judged, answers.truth[known])

    def _unchecked(self, learnt: Learnt) -> str | None:
        """What may tie these pictures to the model's training, and could not be looked for."""
        if not self._record:
            what = "Edited copies, scenes and groups" if learnt.hashes else "Copies, scenes and groups"
            return (
                f"{what} of the training pictures could not be checked, so the score may be too high. "
                f"To check them, give the --store that holds model {self._model.version} of {self._model.name}."
            )
        sought = {
            "edited copies": self._recipe.copies.near or self._recipe.split.scenes,
            "scenes": self._recipe.split.scenes,
            "edited copies of the forgotten pictures that it learnt from": not self._record.forgotten,
        }
        missed = [what for what, done in sought.items() if not done]
        return f"The score may be too high, since these were not looked for: {listed(missed)}." if missed else None

    def _report(
        self,
        new: StoredDataset,
        answers: Predictions,
        outputs: Outputs,
        scores: Scores,
        notes: list[str],
        unchecked: str | None,
    ) -> Path:
        model, predictor, stored = self._model, self._model.predictor, self._trained_on
        similar = Similar(stored, self._record, predictor) if stored and self._record else None
        content = OnNew(
            name=model.name,
            model_version=model.version,
            items=new.items,
            predictions=answers,
            scores=scores,
            plan_title=self.title,
            settings=self._recipe.model_dump(mode="json", exclude_defaults=True, exclude={"split": {"by"}}),
            versions=installed_versions(),
            notes=notes,
            faces=model.about.faces is not None,
            generated=self._recipe.generated,
            target=predictor.target,
            sheet=predictor.target.sheet(PictureStream(new, answers.items), outputs.exported),
            pictures=new.pictures,
            explain=explainer(predictor, similar, new, answers, outputs),
            left_out=_left_out(new.items),
            checked=unchecked is None,
        )
        page = render_evaluation(content).encode()
        path = evaluations_folder(self._store) / f"{model.name}-{sha256(page)[:12]}.html"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(page)
        if ForgetList(self._store).version != self._forgotten.version:  # it may show such a picture
            path.unlink(missing_ok=True)
            raise StoreChanged("Pictures were forgotten during the evaluation. Run it again.")
        return path

    @property
    def title(self) -> str:
        return self._record.title if self._record else self._model.predictor.plan.title


def _left_out(items: Sequence[Item]) -> str:
    seen, related = (sum(item.reason is reason for item in items) for reason in (Reason.SEEN, Reason.RELATED))
    parts = [
        f"{counted(seen, 'picture')} that the model learnt from, as they are or as copies" * bool(seen),
        f"{counted(related, 'picture')} from the scenes or groups of its training pictures" * bool(related),
    ]
    if not (seen or related):
        return "None of these pictures was found among those that the model learnt from."
    return f"Left out: {', and '.join(filter(None, parts))}."
