"""Scoring a stored model on the test split, gating it, and reporting on it."""

import io
import platform
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from itertools import takewhile

import numpy as np

from picmill.dataset.item import Item
from picmill.dataset.preparing import preparer
from picmill.errors import UserError
from picmill.evaluation import edits
from picmill.evaluation.caveats import caveats
from picmill.evaluation.gate import Decision, decide, unseen
from picmill.evaluation.predictions import Predictions
from picmill.evaluation.scores import Scores, score
from picmill.models import glyphs
from picmill.models.card import BACKBONE
from picmill.models.predictor import Outputs
from picmill.reasons import Unusable
from picmill.report.page import Content, render_report
from picmill.store.bar import Bar
from picmill.store.ledger import Spool
from picmill.store.project import ORIGINALS, Project
from picmill.store.records import Metrics, ModelRecord, State
from picmill.training.files import predictor
from picmill.training.material import Material, Stream

SHEET_PICTURES = 60


class Assessment:
    def __init__(self, project: Project, model: ModelRecord, recipe: str | None = None) -> None:
        self.project = project
        self.model = model
        self.recipe = project.recipe(recipe or model.recipe)
        self.bar = Bar(project.store)
        self.material = Material(project, project.dataset(model.dataset))
        self.test = edits.unreviewed(self.material.items)

    @cached_property
    def _answers(self) -> tuple[Predictions, Outputs]:
        return self._ask(self.model, self.test)

    def _ask(self, model: ModelRecord, items: Sequence[Item]) -> tuple[Predictions, Outputs]:
        """A model's answers for pictures of this dataset, prepared as that model expects them."""
        same_pictures = self.project.dataset(model.dataset).pictures == self.material.dataset.pictures
        stored = self.project.ledger(model.features).rows() if model.features and same_pictures else {}
        features = None
        if model.features and all(stored.get(item.picture or "", {}).get("exact") for item in items):
            features = self.material.features(model.features, items)
        pictures = Stream(self.material, items) if same_pictures else self._prepared_for(model, items)
        with predictor(self.project, model, without=None if features is None else BACKBONE) as loaded:
            outputs = loaded.predict(pictures, features)
        return Predictions(items, loaded.classes, outputs.probabilities), outputs

    def _prepared_for(self, model: ModelRecord, items: Sequence[Item]) -> list[bytes]:
        """Where the earlier recipe finds no single picture in a file, its model is given the new recipe's."""
        ready, pictures = preparer(self.project.recipe(model.recipe)), list(Stream(self.material, items))
        originals = Spool(self.project.store, self.project.ledger(ORIGINALS).blobs(i.original or "" for i in items))
        for position, item in enumerate(items):
            with suppress(Unusable):
                if len(found := ready.prepare(originals[item.original or ""])) == 1:
                    pictures[position] = found[0].data
        return pictures

    def _scores(self) -> Scores:
        predictions, outputs = self._answers
        mse = None
        if outputs.drawings is not None and (targets := self.material.glyphs(predictions.names)) is not None:
            mse = float(np.mean((outputs.drawings - targets[predictions.truth] / np.float32(255)) ** 2))
        built = self.project.recipe(self.material.dataset.recipe)
        doubts = caveats(self.material.items, faces=built.faces is not None, leaks_kept=built.split.keep_leaks)
        if edited := " ".join(
            filter(None, (edits.review_caveat(predictions, self.material.items), self._withdrawals()))
        ):
            doubts["edited_test"] = edited
        return score(predictions, ordered=self.recipe.model.ordered, mse=mse, caveats=doubts)

    def _withdrawals(self) -> str | None:
        """What was done to the test split of the model before this one, outside any review."""
        earlier = takewhile(lambda model: model.version != self.model.version, self.project.state().models)
        datasets = [model.dataset for model in earlier if model.scores and model.dataset != self.model.dataset]
        if not datasets:
            return None
        stored = self.material.ledger.blobs()
        before = Material(self.project, self.project.dataset(datasets[-1])).split("test")
        gone = [item for item in edits.withdrawn(before, self.material.items) if item.picture in stored]
        return edits.withdrawal_caveat(self._ask(self.model, gone)[0], self._answers[0]) if gone else None

    def _stored_scores(self, state: State, model: ModelRecord | None) -> Scores | None:
        model = state.model(model.refit_of) if model and model.refit_of else model
        return Scores(**self.project.get_json(model.scores)["scores"]) if model and model.scores else None

    def _decide(self, state: State, scores: Scores) -> Decision:
        current, new, old = state.current(), None, None
        if self.model.forgotten:
            return Decision(promoted=False, reason="Refused: it was trained on forgotten pictures.")
        if current and not current.forgotten:
            sides = ("train", "val", "test") if current.refit_of else ("train", "val")
            learnt = Material(self.project, self.project.dataset(current.dataset)).split(*sides)
            if shared := unseen(self.test, learnt, self.material.items):
                answers, items = self._answers[0], [self.test[position] for position in shared]
                new = Predictions(items, answers.classes, answers.probabilities[shared])
                old = self._ask(current, items)[0]
        return decide(
            new,
            old,
            self.recipe.gate,
            first=current is None,
            current_forgotten=bool(current and current.forgotten),
            new_scores=scores,
            current_scores=self._stored_scores(state, current),
        )

    def judge(self) -> None:
        """Score the model and pass it through the gate, unless that was done and still stands."""
        while True:
            state = self.project.state()
            self.model, current = self.project.model(self.model.version), state.current()
            undecided = self.model.passed is None or current is None or current.forgotten
            if self.model.scores and not undecided:
                return
            scores = self._scores()
            decision = (
                self._decide(state, scores)
                if undecided
                else Decision(promoted=bool(self.model.passed), reason=self.model.reason or "")
            )
            previous = self._stored_scores(state, current) if undecided else None
            details = {
                "scores": scores.model_dump(mode="json"),
                "decision": decision.model_dump(mode="json"),
                "previous": current and previous and [current.version, previous.model_dump(mode="json")],
            }
            if self._write(state, scores, decision, self.project.put_json(details), promote=undecided):
                self.model = self.project.model(self.model.version)
                return

    def _write(self, seen: State, scores: Scores, decision: Decision, details: str, promote: bool) -> bool:
        """Fails if another model became current since the comparison, which must then be made again."""

        def change(state: State) -> None:
            model = state.model(self.model.version)
            if model and state.promoted == seen.promoted and model.forgotten == self.model.forgotten:
                model.metrics, model.scores, model.report = Metrics(**scores.model_dump()), details, None
                model.passed, model.reason = decision.promoted, decision.reason
                if promote and decision.promoted:
                    state.promote(model.version)

        written = self.project.update(change).model(self.model.version)
        return written is not None and written.scores == details

    def require_scores(self) -> None:
        if not self.model.scores:
            raise UserError(
                f"Model {self.model.version} has not been scored on the test split, so it has no report. "
                "`picmill run` or `picmill promote` scores it."
            )

    def report(self) -> Content:
        judged, trained = self.project.get_json(self.model.scores or ""), self.project.get_json(self.model.training)
        refit = self.project.state().refit(self.model.version)
        content = Content(
            name=self.project.name,
            dataset_version=self.model.dataset,
            model_version=self.model.version,
            items=self.material.items,
            predictions=self._answers[0],
            scores=Scores(**judged["scores"]),
            decision=Decision(**judged["decision"]),
            history=trained["history"],
            plan_title=self.model.title,
            plan_why=self.model.why,
            seconds=trained["seconds"],
            settings=self.recipe.model_dump(mode="json", exclude_defaults=True),
            versions=_versions(),
            notes=self.material.dataset.notes + trained["notes"],
            scenes=self._scenes_sought(),
            faces=self.recipe.faces is not None,
            generated=self.recipe.generated,
            previous=judged["previous"] and (judged["previous"][0], Scores(**judged["previous"][1])),
            folds=trained["folds"],
            refit=refit.version if refit else None,
            sheet=self._sheet(),
            pictures=self.material.pictures,
        )
        page = self.project.put(render_report(content).encode(), ".html")
        if Bar(self.project.store).version != self.bar.version:  # it may show a picture that was forgotten meanwhile
            self.project.store.delete(self.project.key(page))
            return Assessment(self.project, self.model).report()
        self.project.update(lambda state: setattr(state.model(self.model.version), "report", page))
        return content

    def _scenes_sought(self) -> bool:
        """A recipe that was stored in format 1 has no word on scenes, and none were sought."""
        split = self.project.recipe(self.material.dataset.recipe).split
        return split.scenes and "scenes" in split.model_fields_set

    def _sheet(self) -> bytes | None:
        drawings = self._answers[1].drawings
        if drawings is None:
            return None
        data = io.BytesIO()
        glyphs.sheet(Stream(self.material, self.test[:SHEET_PICTURES]), drawings[:SHEET_PICTURES]).save(data, "PNG")
        return data.getvalue()


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("picmill", "keras", "keras-hub", "tensorflow", "jax", "openvino", "pillow", "prefect"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
