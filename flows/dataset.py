"""From the sources to a dataset version."""

from typing import Annotated, Literal

from pydantic import Field

from picmill.core.wording import counted
from picmill.dataset.build import building
from picmill.flows.building import Built, run_stages
from picmill.flows.common import (
    PresetOnce,
    ProjectName,
    RecipeVersion,
    SplitOnce,
    StoreAddress,
    chosen,
    picmill_flow,
    replanning,
)
from picmill.report import account
from picmill.store.project import Project, open_project
from picmill.tasks import dataset as tasks
from picmill.tasks.notices import announce
from picmill.tasks.telling import conclude, tell
from picmill.training.versions import is_finished, model_version, wants_training

Look = Literal["everywhere", "newest", "refresh"]
LookField = Annotated[
    Look,
    Field(
        description="everywhere: read every listing. newest: only new, newest, empty and failed galleries. "
        "refresh: also download every picture again."
    ),
]
AcceptLoss = Annotated[bool, Field(description="Go on without the pictures that are failing, now and in later runs.")]


@picmill_flow("build")
def dataset_flow(
    project: ProjectName,
    store: StoreAddress = "",
    recipe: RecipeVersion = "",
    look: LookField = "everywhere",
    train: Annotated[bool, Field(description="Emit the event that trains a model, if the dataset has none.")] = True,
    accept_loss: AcceptLoss = False,
    preset: PresetOnce = "recipe",
    split: SplitOnce = "recipe",
) -> Built:
    """Crawl, crop, remove copies, split and publish a dataset version."""
    opened = open_project(project, store)
    built = _build_and_tell(opened, chosen(opened, recipe, preset, split), look, accept_loss)
    if train and not is_finished(opened.state(), _model_for(opened, built), opened.recipe(built.recipe)):
        _announce(opened, built)
    return built


@picmill_flow("watch")
def watch_flow(project: ProjectName, store: StoreAddress = "") -> Built:
    """Look for new contests and new photos. With nothing new, nothing is built or trained."""
    opened = open_project(project, store)
    built = _build_and_tell(opened, "", "newest", accept_loss=False, quiet=True)
    # Announced at every look until a model exists, so a lost event costs one tick of the schedule.
    if wants_training(opened.state(), _model_for(opened, built), opened.recipe(built.recipe)):
        _announce(opened, built)
    tell(account.in_use(opened.state()))
    return built


@picmill_flow("score")
def scoring_flow(project: ProjectName, store: StoreAddress) -> Built:
    """Build the pictures that `picmill evaluate` scores, in its temporary store. The score tells of any that fail."""
    return replanning(lambda: _build(open_project(project, store), "", "everywhere", accept_loss=True))


def _model_for(project: Project, built: Built) -> str:
    return model_version(project.dataset(built.dataset), project.recipe(built.recipe).model)


def _announce(project: Project, built: Built) -> None:
    announce(project, built.dataset, built.recipe)
    tell("Training was asked for, and follows in a run of its own.")
    conclude("training asked for")


def _build_and_tell(project: Project, recipe: str, look: Look, accept_loss: bool, quiet: bool = False) -> Built:
    before = next(reversed(project.state().datasets), None)
    built = replanning(lambda: _build(project, recipe, look, accept_loss))
    record = project.dataset(built.dataset)
    changed = before is None or before.version != record.version
    tell(*account.of_dataset(record, before, built.fetched))
    gain = f" ({record.kept - before.kept:+,})" if before else ""
    conclude(f"{counted(record.kept, 'picture')}{gain}" if changed else "nothing new")
    if changed or not quiet:
        tasks.show_dataset(project, record)
    return built


def _build(project: Project, version: str, look: Look, accept_loss: bool) -> Built:
    with building(project, version, refresh=look == "refresh", quick=look == "newest") as build:
        return run_stages(tasks, build, accept_loss)
