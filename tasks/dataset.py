"""The tasks of a build. Those that take the whole Build run beside the flow, where the user's files are."""

from picmill.core.reasons import Reason
from picmill.dataset.build import Build
from picmill.dataset.gaps import accept_losses, check_complete
from picmill.dataset.originals import Lane, fetch_lane
from picmill.dataset.preparing import prepare_batch
from picmill.dataset.publishing import publish as publish_dataset
from picmill.dataset.relating import sign_batch
from picmill.recipe.recipe import Recipe
from picmill.store.ledger import Batch
from picmill.store.project import Project
from picmill.store.records import DatasetRecord
from picmill.tasks.artifacts import show_table
from picmill.tasks.running import stage


@stage("list")
def list_sources(build: Build) -> int:
    return build.list_sources()


@stage("fetch")
def fetch(batch: Lane, project: Project, recipe: Recipe) -> tuple[int, int]:
    return fetch_lane(project, batch, recipe)


@stage("check what arrived")
def check_arrivals(build: Build, accept_loss: bool) -> None:
    build.erase_opted_out()
    if accept_loss:
        accept_losses(build.project)
    check_complete(build)


@stage("decode and crop")
def prepare(batch: Batch, project: Project, recipe: Recipe) -> int:
    return prepare_batch(project, batch, recipe)


@stage("sign")
def sign(batch: Batch, project: Project, ledger: str) -> None:
    sign_batch(project.ledger(ledger), batch)


@stage("find copies and scenes")
def relate(build: Build) -> None:
    build.relate()


@stage("screen, split and publish")
def publish(build: Build) -> DatasetRecord:
    return publish_dataset(build)


def show_dataset(project: Project, record: DatasetRecord) -> None:
    rows = [{"Outcome": side, "Inputs": count, "Meaning": "kept"} for side, count in record.splits.items()]
    rows += [{"Outcome": why, "Inputs": count, "Meaning": Reason(why).meaning} for why, count in record.dropped.items()]
    show_table(project.name, "dataset", f"where the {record.found:,} inputs of dataset {record.version} went", rows)
