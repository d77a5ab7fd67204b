"""Gathering the evidence on a new model and the current one from the store, for the gate."""

import shlex
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from picmill.core.item import Item
from picmill.core.wording import counted
from picmill.dataset.relating import Relating, Relations
from picmill.evaluation.gate import Decision, Evidence, decide
from picmill.evaluation.lineage import Lineage
from picmill.evaluation.predictions import Predictions
from picmill.evaluation.scores import Scores
from picmill.recipe.gate import Gate
from picmill.store.project import Project
from picmill.store.records import ModelRecord, State
from picmill.training.stored_dataset import StoredDataset

LEAKED_SHARE, LEAKED_PICTURES = 0.1, 3  # of a model's test split, from which its score is withdrawn


class Challenge:
    """`model` against the current one."""

    def __init__(self, project: Project, state: State, model: ModelRecord, stored: StoredDataset) -> None:
        self._project, self._state, self._model, self._new = project, state, model, stored
        self._built = project.recipe(stored.dataset.recipe)
        self._command = f"picmill promote {shlex.quote(project.name)} {model.version}"

    @cached_property
    def _current(self) -> ModelRecord:
        return self._project.model(self._state.promoted[-1])

    @cached_property
    def _old(self) -> StoredDataset:
        return StoredDataset(self._project, self._project.dataset(self._current.dataset))

    @cached_property
    def _lineage(self) -> Lineage:
        now, relations = self._new.items, Relations()
        if {item.picture for item in self._old.items if item.kept} - {item.picture for item in now}:
            relations = Relating(self._project, self._new.dataset.pictures, self._built).relations()
        return Lineage(now, relations)

    @cached_property
    def _without_comparing(self) -> Decision | None:
        state, current = self._state, self._state.current()
        order = [dataset.version for dataset in state.datasets]
        if self._model.forgotten:
            return Decision(promoted=False, reason="Refused: it was trained on forgotten pictures.")
        if current is None:
            return Decision(promoted=True, reason="Promoted: it is the first model.")
        if current.forgotten:
            return Decision(promoted=True, reason="Promoted: the model before it was trained on forgotten pictures.")
        if state.choice_stands():
            why = f"you chose model {current.version}, and that stands until the data changes"
        elif order.index(self._model.dataset) < order.index(current.dataset) and self._model.dataset != order[-1]:
            why = "the current model was trained on a newer dataset"
        else:
            return None
        return Decision(promoted=False, reason=f"Refused: {why}. To use it all the same, run `{self._command}`.")

    @cached_property
    def leak(self) -> str | None:
        """Why the current model's score is to be withdrawn, if the newer version's ties show that it leaked."""
        if self._without_comparing or self._current.withdrawn or self._built.split.keep_leaks:
            return None
        test = self._old.split("test")
        still = self._lineage.remaining(test)  # the newer version shows nothing about the others
        leaked = len(still) - len(self._lineage.unseen(still, self._old.split("train", "val")))
        if leaked < max(LEAKED_PICTURES, LEAKED_SHARE * len(test)):
            return None
        return (
            f"Its score is withdrawn: {leaked:,} of its {counted(len(test), 'test picture')} proved to have a copy, "
            "their scene or their group in its training data."
        )

    def decide(
        self,
        answers: Predictions,
        scores: Scores,
        current_scores: Scores | None,
        ask: Callable[[ModelRecord, Sequence[Item]], Predictions],
        settings: Gate,
    ) -> Decision:
        if decision := self._without_comparing:
            return decision
        lineage, before = self._lineage, self._old.items
        learnt = self._old.learnt_by(self._current)
        renamed, new, current = lineage.renamed(before), None, None
        if shared := lineage.unseen(answers.items, [*learnt, *self._new.split("train", "val")]):
            new = Predictions([answers.items[at] for at in shared], answers.classes, answers.probabilities[shared])
            current = _renaming(ask(self._current, new.items), renamed)
        earlier = self._project.recipe(self._old.dataset.recipe).sources
        edited = {source.describe() for source in earlier if source not in self._built.sources}
        withdrawn = self.leak or self._current.withdrawn
        evidence = Evidence(
            new=new,
            current=current,
            new_scores=scores,
            current_scores=None if withdrawn else current_scores,
            losses=lineage.losses(before, answers.classes, self._built.classes, edited),
            renamed=renamed,
            relabelled=lineage.relabelled(before),
        )
        decision = decide(evidence, settings, self._command)
        if withdrawn:
            decision.reason += f" The score of model {self._current.version} proved to be leaked, and is withdrawn."
        return decision


def _renaming(answers: Predictions, renamed: dict[str, str]) -> Predictions:
    """Two classes that now share a name share their probability."""
    names, columns = np.unique([renamed.get(name, name) for name in answers.classes], return_inverse=True)
    return Predictions(answers.items, names.tolist(), answers.probabilities @ np.eye(len(names))[columns])
