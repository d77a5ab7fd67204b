"""The review page of a dataset version, and the decisions that come back from it."""

from pathlib import Path

from picmill.models.plan import Plan
from picmill.models.presets import Facts, choose
from picmill.recipe.model import Model
from picmill.reviews.page import read_decisions, render_review
from picmill.reviews.suspects import find_suspects, off_topic
from picmill.store.forget_list import ForgetList
from picmill.store.lease import working
from picmill.store.pages import write_page
from picmill.store.project import Project
from picmill.store.records import DatasetRecord, State
from picmill.training.stored_dataset import StoredDataset


def write_review(project: Project, dataset: DatasetRecord) -> Path:
    stored = StoredDataset(project, dataset)
    items, plan = stored.split("train", "val", "test"), _frozen_plan(project, dataset)
    with working(project, "review"):
        stored.embed(plan, items, exact=False)
        features = stored.features(stored.features_ledger(plan), items)
    decided = project.reviews()
    suspects = [suspect for suspect in find_suspects(items, features) if suspect.item.picture not in decided]
    strays = [item for item in off_topic(items, features) if item.picture not in decided]
    page = render_review(project.name, suspects, strays, stored.items, stored.pictures)
    return write_page(project, "review", page.encode())


def _frozen_plan(project: Project, dataset: DatasetRecord) -> Plan:
    """The project's own backbone if it has features stored, since those cost nothing; else the default one."""
    for model in reversed(project.state().models):
        if model.features and project.dataset(model.dataset).pictures == dataset.pictures:
            return Plan(**project.get_json(model.training)["plan"])
    return choose(Model(method="frozen"), Facts(**dataset.facts), gpu=False)


def store_decisions(project: Project, file: Path) -> int:
    forgotten = ForgetList(project.store)
    decisions = {
        key: choice.model_dump() for key, choice in read_decisions(file, project.name).items() if key not in forgotten
    }

    def merge(state: State) -> None:
        state.reviews = project.put_json((project.get_json(state.reviews) if state.reviews else {}) | decisions)

    with working(project, "review"):
        project.update(merge)
    return len(decisions)
