"""Scoring a stored model on the test split, gating it, and reporting on it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

from picmill.core.errors import UserError
from picmill.core.item import Item
from picmill.core.reasons import Unusable
from picmill.dataset.preparing import preparer
from picmill.evaluation import edits
from picmill.evaluation.caveats import caveats
from picmill.evaluation.gate import Decision
from picmill.evaluation.predictions import Predictions
from picmill.evaluation.scores import Scores, score
from picmill.models.card import BACKBONE, target_of
from picmill.models.plan import Plan
from picmill.report.page import Content, installed_versions, render_report
from picmill.store.forget_list import ForgetList
from picmill.store.ledger import Spool
from picmill.store.project import ORIGINALS, Project
from picmill.store.records import Metrics, ModelRecord, State, timestamp
from picmill.targets.classes import Outputs
from picmill.training.files import predictor
from picmill.training.gating import Challenge
from picmill.training.similar import Similar, explainer
from picmill.training.stored_dataset import PictureStream, StoredDataset
from picmill.training.versions import is_judged, situation


class Assessment:
    def __init__(self, project: Project, model: ModelRecord, recipe: str | None = None) -> None:
        self.project = project
        self.model = model
        self.recipe = project.recipe(recipe or model.recipe)
        self.forgotten = ForgetList(project.store)
        self.stored = StoredDataset(project, project.dataset(model.dataset))
        self._trained = project.get_json(model.training)
        self._plan = Plan(**self._trained["plan"])
        self.test = edits.unreviewed(self.stored.items)

    @cached_property
    def _answers(self) -> tuple[Predictions, Outputs]:
        return self._ask(self.model, self.test)

    def _ask(self, model: ModelRecord, items: Sequence[Item]) -> tuple[Predictions, Outputs]:
        """A model's answers for pictures of this dataset, prepared as that model expects them."""
        same_pictures = self.project.dataset(model.dataset).pictures == self.stored.dataset.pictures
        rows = self.project.ledger(model.features).rows() if model.features and same_pictures else {}
        features = None
        if model.features and all(rows.get(item.picture or "", {}).get("exact") for item in items):
            features = self.stored.features(model.features, items)
        pictures = PictureStream(self.stored, items) if same_pictures else self._prepared_for(model, items)
        with predictor(self.project, model, without=None if features is None else BACKBONE) as loaded:
            outputs = loaded.predict(pictures, features)
        return Predictions(items, loaded.classes, outputs.probabilities, outputs.unfamiliar), outputs

    def _prepared_for(self, model: ModelRecord, items: Sequence[Item]) -> list[bytes]:
        """Where the earlier recipe finds no single picture in a file, its model is given the new recipe's."""
        ready, pictures = preparer(self.project.recipe(model.recipe)), list(PictureStream(self.stored, items))
        originals = Spool(self.project.store, self.project.ledger(ORIGINALS).blobs(i.original or "" for i in items))
        for position, item in enumerate(items):
            with suppress(Unusable):
                if len(found := ready.prepare(originals[item.original or ""])) == 1:
                    pictures[position] = found[0].data
        return pictures

    def _scores(self) -> Scores:
        predictions, outputs = self._answers
        own = target_of(self._plan, self.stored.references(predictions.names)).metrics(outputs, predictions.truth)
        built = self.project.recipe(self.stored.dataset.recipe)
        doubts = caveats(self.stored.items, faces=built.faces is not None, leaks_kept=built.split.keep_leaks)
        if edited := " ".join(filter(None, (edits.review_caveat(predictions, self.stored.items), self._withdrawals()))):
            doubts["edited_test"] = edited
        return score(predictions, ordered=self.recipe.model.ordered, caveats=doubts, own=own)

    def _withdrawals(self) -> str | None:
        """What was done to the test split of the model before this one, outside any review."""
        earlier = takewhile(lambda model: model.version != self.model.version, self.project.state().models)
        datasets = [model.dataset for model in earlier if model.scores and model.dataset != self.model.dataset]
        if not datasets:
            return None
        held = self.stored.ledger.blobs()
        before = StoredDataset(self.project, self.project.dataset(datasets[-1])).split("test")
        gone = [item for item in edits.withdrawn(before, self.stored.items) if item.picture in held]
        return edits.withdrawal_caveat(self._ask(self.model, gone)[0], self._answers[0]) if gone else None

    def _stored_scores(self, state: State, model: ModelRecord | None) -> Scores | None:
        model = state.model(model.refit_of) if model and model.refit_of else model
        if not model or not model.scores or model.withdrawn:
            return None
        return Scores(**self.project.get_json(model.scores)["scores"])

    def judge(self) -> None:
        """Score the model and pass it through the gate, unless that was done and still stands."""
        while True:
            state = self.project.state()
            self.model, current = self.project.model(self.model.version), state.current()
            undecided = not is_judged(state, self.model, self.recipe)
            if self.model.scores and not undecided:
                return
            scores, previous, leak = self._scores(), None, None
            decision = Decision(promoted=bool(self.model.passed), reason=self.model.reason or "")
            if undecided:
                challenge = Challenge(self.project, state, self.model, self.stored)
                previous = self._stored_scores(state, current)
                decision = challenge.decide(
                    self._answers[0], scores, previous, lambda *asked: self._ask(*asked)[0], self.recipe.gate
                )
                leak = challenge.leak
            previous = None if leak else previous
            details = {
                "scores": scores.model_dump(mode="json"),
                "decision": decision.model_dump(mode="json"),
                "previous": current and previous and [current.version, previous.model_dump(mode="json")],
            }
            if self._write(state, scores, decision if undecided else None, self.project.put_json(details), leak):
                self.model = self.project.model(self.model.version)
                return

    def _write(self, seen: State, scores: Scores, decision: Decision | None, details: str, leak: str | None) -> bool:
        """Fails if the situation changed since the comparison, which must then be made again."""
        judged_in, written = situation(seen, self.recipe), list[ModelRecord]()

        def change(state: State) -> None:
            written.clear()
            model, current = state.model(self.model.version), state.current()
            if not model or situation(state, self.recipe) != judged_in or model.forgotten != self.model.forgotten:
                return
            written.append(model)
            model.scores, model.report = details, None
            if not model.withdrawn:
                model.metrics = Metrics(**scores.model_dump())
            if leak and current:
                state.withdraw(current, leak)
            if decision:
                model.passed, model.reason = decision.promoted, decision.reason
                model.judged, model.judged_in = timestamp(), judged_in
                if decision.promoted:
                    state.promote(((self.recipe.gate.refit and state.refit(model.version)) or model).version)

        self.project.update(change)
        return bool(written)

    def report(self) -> Content:
        if not self.model.scores:
            raise UserError(
                f"Model {self.model.version} has not been scored on the test split, so it has no report. "
                "`picmill run` or `picmill promote` scores it."
            )
        judged, trained = self.project.get_json(self.model.scores), self._trained
        refit = self.project.state().refit(self.model.version)
        content = Content(
            name=self.project.name,
            dataset_version=self.model.dataset,
            model_version=self.model.version,
            items=self.stored.items,
            predictions=self._answers[0],
            scores=Scores(**judged["scores"]),
            decision=Decision(**judged["decision"]),
            history=trained["history"],
            plan_title=self.model.title,
            plan_why=self.model.why,
            seconds=trained["seconds"],
            settings=self.recipe.model_dump(mode="json", exclude_defaults=True),
            versions=installed_versions(),
            notes=self.stored.dataset.notes + trained["notes"],
            scenes=self._scenes_sought(),
            faces=self.recipe.faces is not None,
            generated=self.recipe.generated,
            previous=judged["previous"] and (judged["previous"][0], Scores(**judged["previous"][1])),
            folds=trained["folds"],
            refit=refit.version if refit else None,
            target=target_of(self._plan),
            sheet=target_of(self._plan).sheet(PictureStream(self.stored, self.test), self._answers[1].exported),
            pictures=self.stored.pictures,
        )
        with predictor(self.project, self.model, without=BACKBONE if self._answers[0].right.all() else None) as loaded:
            explain = explainer(loaded, Similar(self.stored, self.model, loaded), self.stored, *self._answers)
            page = self.project.put(render_report(replace(content, explain=explain)).encode(), ".html")
        if ForgetList(self.project.store).version != self.forgotten.version:  # it may show such a picture
            self.project.store.delete(self.project.key(page))
            return Assessment(self.project, self.model).report()
        self.project.update(lambda state: setattr(state.model(self.model.version), "report", page))
        return content

    def _scenes_sought(self) -> bool:
        """A recipe that was stored in format 1 has no word on scenes, and none were sought."""
        split = self.project.recipe(self.stored.dataset.recipe).split
        return split.scenes and "scenes" in split.model_fields_set
