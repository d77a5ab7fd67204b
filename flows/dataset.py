"""From the sources to a dataset version."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from picmill.dataset.build import building
from picmill.flows.common import ProjectName, RecipeVersion, StoreAddress, picmill_flow, replanning
from picmill.store.project import Project, open_project
from picmill.tasks import dataset as tasks
from picmill.tasks.notices import announce
from picmill.tasks.running import run_each
from picmill.training.versions import is_finished, model_version

Look = Literal["everywhere", "newest", "refresh"]
LookField = Annotated[
    Look,
    Field(
        description="everywhere: read every listing. newest: only new, newest, empty and failed galleries. "
        "refresh: also download every picture again."
    ),
]
AcceptLoss = Annotated[bool, Field(description="Go on without the pictures that are failing, now and in later runs.")]


@dataclass(frozen=True)
class Built:
    dataset: str
    recipe: str
    fetched: int
    decoded: int


@picmill_flow("build")
def dataset_flow(
    project: ProjectName,
    store: StoreAddress = "",
    recipe: RecipeVersion = "",
    look: LookField = "everywhere",
    train: Annotated[bool, Field(description="Emit the event that trains a model, if the dataset has none.")] = True,
    accept_loss: AcceptLoss = False,
) -> Built:
    """Crawl, crop, remove copies, split and publish a dataset version."""
    return _build_and_announce(open_project(project, store), recipe, look, train, accept_loss)


@picmill_flow("watch")
def watch_flow(project: ProjectName, store: StoreAddress = "") -> Built:
    """Look for new contests and new photos. With nothing new, nothing is built or trained."""
    return _build_and_announce(open_project(project, store), "", "newest", train=True)


def _build_and_announce(project: Project, recipe: str, look: Look, train: bool, accept_loss: bool = False) -> Built:
    built = replanning(lambda: _build(project, recipe, look, accept_loss))
    settings = project.recipe(built.recipe)
    version = model_version(project.dataset(built.dataset), settings.model)
    # Announced at every look until a model exists, so a lost event costs one tick of the schedule.
    if train and not is_finished(project.state(), version, settings):
        announce(project, built.dataset, built.recipe)
    return built


def _build(project: Project, version: str, look: Look, accept_loss: bool) -> Built:
    with building(project, version, refresh=look == "refresh", quick=look == "newest") as build:
        recipe, dask = build.recipe, build.recipe.dask
        fetched = tasks.list_sources(build)
        if build.nothing_to_fetch() and not fetched and (record := build.unchanged()):
            return Built(record.version, build.recipe_version, 0, 0)
        decoded = 0
        for sweep in (False, True):
            for done in run_each("Fetching", tasks.fetch, build.lanes(sweep), dask, project=project, recipe=recipe):
                fetched, decoded = fetched + done[0], decoded + done[1]
        tasks.check_arrivals(build, accept_loss)
        decoded += sum(run_each("Decoding", tasks.prepare, build.unprepared(), dask, project=project, recipe=recipe))
        run_each("Signing", tasks.sign, build.unsigned(), dask, project=project, ledger=build.signatures)
        tasks.relate(build)
        return Built(tasks.publish(build).version, build.recipe_version, fetched, decoded)
