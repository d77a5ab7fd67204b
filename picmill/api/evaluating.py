"""A finished model's score on new labelled pictures."""

from collections import Counter
from pathlib import Path

from picmill.api.models import Opened, open_model
from picmill.api.projects import Target, Where, read_target
from picmill.api.results import EvaluateResult, Metrics, part_of
from picmill.core.errors import UserError
from picmill.core.reasons import Reason
from picmill.dataset.publishing import REMEDIES
from picmill.services.discovery import chosen_store
from picmill.stack.connection import prefect_server
from picmill.store.backend import Store
from picmill.store.opening import open_store
from picmill.store.project import Project
from picmill.store.records import ModelRecord
from picmill.training.trial import Trial

# A build's advice to change these settings does not hold here, since they are the model's.
_INSTEAD = {Reason.NO_FACE: "This model takes only faces.", Reason.TOO_SMALL: "This model needs larger pictures."}


def evaluated(name: str | Path, target: Target, store: Where, version: str | None) -> EvaluateResult:
    recipe = read_target(target, "new")
    opened = open_model(name, store, version)
    trial = Trial(opened.model, *_at_hand(opened, store), recipe)
    with trial.project() as project:
        _build(project)
        tried = trial.score(project)
    dropped = Counter(item.reason.value for item in tried.items if item.reason)
    classes = Counter(str(item.label) for item in tried.items if item.kept)
    return {
        "name": opened.model.name,
        "model": {"version": opened.model.version, "title": trial.title},
        "pictures": {
            "found": len(tried.items),
            "scored": classes.total(),
            "dropped": dict(dropped.most_common()),
            "classes": dict(sorted(classes.items())),
            "notes": tried.notes,
        },
        "seen": dropped[Reason.SEEN],
        "related": dropped[Reason.RELATED],
        "metrics": part_of(tried.scores, Metrics, exclude_none=True),
        "report": str(tried.report),
    }


def _at_hand(opened: Opened, store: Where) -> tuple[Store, ModelRecord | None]:
    """The store need not exist for a file, and may hold the model that it was exported from."""
    project = opened.project or Project(open_store(chosen_store(store)), opened.model.name)
    return project.store, opened.record or project.state().model(opened.model.version)


def _build(project: Project) -> None:
    with prefect_server():
        from picmill.flows.dataset import scoring_flow

        try:
            scoring_flow(project.name, project.store.url)
        except UserError as error:
            message = str(error)
            for reason, words in _INSTEAD.items():
                message = message.replace(REMEDIES[reason], words)
            raise UserError(message) from None
