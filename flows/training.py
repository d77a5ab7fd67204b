"""From a dataset version to a scored, gated model."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import Field

from picmill.core.errors import UserError
from picmill.core.wording import percent
from picmill.flows.common import (
    DatasetVersion,
    ModelVersion,
    PresetOnce,
    ProjectName,
    RecipeVersion,
    StoreAddress,
    chosen,
    picmill_flow,
    replanning,
)
from picmill.models.runtime.hardware import gpus
from picmill.report.account import score_of
from picmill.report.comparison import Contender
from picmill.report.standing import refresh_reports
from picmill.store.lease import working
from picmill.store.project import Project, open_project
from picmill.tasks import training as tasks
from picmill.tasks.notices import notify, warn_no_gpu
from picmill.tasks.running import run_each
from picmill.tasks.telling import conclude, tell
from picmill.training.assessment import Assessment
from picmill.training.comparison import contenders
from picmill.training.job import Job
from picmill.training.versions import is_finished, model_version
from picmill.upkeep.promoting import choose_model

log = logging.getLogger(__name__)

ExpectGpu = Annotated[bool, Field(description="Warn prominently if the worker has no GPU.")]


@dataclass(frozen=True)
class Modelled:
    model: str
    trained: bool
    embedded: int


@picmill_flow("train")
def training_flow(
    project: ProjectName,
    store: StoreAddress = "",
    dataset: DatasetVersion = "",
    recipe: RecipeVersion = "",
    expect_gpu: ExpectGpu = False,
    preset: PresetOnce = "recipe",
) -> Modelled:
    """Train the recipe's model on a dataset version, once, then evaluate it."""
    opened = open_project(project, store)
    recipe = chosen(opened, recipe, preset)
    modelled = replanning(lambda: _train(opened, dataset, recipe, expect_gpu))
    if is_finished(opened.state(), modelled.model, opened.recipe(recipe)):
        tasks.show_model(opened, modelled.model)
        _conclude(opened, modelled.model, "trained earlier")
    else:
        evaluation_flow(project, store, modelled.model, recipe)
    return modelled


def _conclude(project: Project, version: str, fate: str) -> None:
    conclude(", ".join([*score_of(project.model(version)), fate]))


def _train(project: Project, dataset: str, recipe: str, expect_gpu: bool) -> Modelled:
    record, settings = project.dataset(dataset), project.recipe(recipe)
    version = model_version(record, settings.model)
    with working(project, f"train-{version}"):
        if project.state().model(version):
            log.info("The model for dataset %s exists already.", record.version)
            return Modelled(version, trained=False, embedded=0)
        if expect_gpu and not gpus():
            warn_no_gpu(project.name)
        job = Job(project, record, recipe, settings.model)
        embedded, seconds = tasks.embed_all(job, settings.dask)
        tasks.train(job, seconds)
        return Modelled(version, trained=True, embedded=embedded)


@picmill_flow("evaluate")
def evaluation_flow(
    project: ProjectName, store: StoreAddress = "", model: ModelVersion = "", recipe: RecipeVersion = ""
) -> None:
    """Score a model on the test split, pass it through the gate and write its report."""
    replanning(lambda: _evaluate(open_project(project, store), model, recipe))


def _evaluate(project: Project, version: str, recipe: str) -> None:
    with working(project, "gate"):
        before = project.state()
        if not before.models:
            raise UserError(f"{project.name} has no model to evaluate. Train one first.")
        assessment = Assessment(project, project.scored(version or before.models[-1].version), recipe)
        tasks.judge(assessment)
        model, settings = assessment.model, assessment.recipe
        if settings.gate.refit and model.passed and not before.refit(model.version):
            job = Job(project, assessment.stored.dataset, model.recipe, project.recipe(model.recipe).model)
            tasks.embed_all(job, settings.dask)  # `compare` leaves the test split's features out
            tasks.refit(job, model)
        tasks.report(assessment)
    refresh_reports(project)
    earlier, event = before.model(model.version), "promoted" if project.state().in_use(model.version) else "refused"
    _conclude(project, model.version, event if model.passed == (event == "promoted") else "scored")
    if model.metrics and earlier and (earlier.judged, earlier.judged_in) != (model.judged, model.judged_in):
        notify(event, project.name, f"{model.reason} {model.metrics.sentence}", model=model.version)


@picmill_flow("promote")
def promotion_flow(
    project: ProjectName,
    store: StoreAddress = "",
    model: Annotated[str, Field(description="The model to use from now on: its version from a run's log.")] = "",
    rollback: Annotated[bool, Field(description="Go back to the model that was current before.")] = False,
) -> str:
    """Choose the current model yourself, or roll back. The choice stands until the data changes."""
    opened = open_project(project, store)
    current = choose_model(opened, model, rollback)
    tasks.show_model(opened, opened.scored(current).version)
    conclude(f"model {current} is in use")
    return current


@picmill_flow("compare")
def comparison_flow(
    project: ProjectName,
    store: StoreAddress = "",
    dataset: DatasetVersion = "",
    recipe: RecipeVersion = "",
    expect_gpu: ExpectGpu = False,
) -> list[Contender]:
    """Train the recipe's `compare` models on one dataset version and rank them on validation data."""
    opened = open_project(project, store)
    recipe, dataset = opened.recipe_version(recipe), opened.dataset(dataset).version
    settings = opened.recipe(recipe)
    if expect_gpu and not gpus():
        warn_no_gpu(opened.name)
    each = [[model] for model in contenders(settings)]
    contend = partial(run_each, "Comparing", tasks.contend, each, settings.dask)
    found = replanning(lambda: contend(project=opened, dataset=dataset, recipe=recipe))
    ranked = tasks.rank(opened, dataset, found)
    tell(*(f"Model {each.version} ({each.title}) gets {percent(each.accuracy)} on validation data." for each in ranked))
    conclude(f"{ranked[0].title} leads")
    return ranked
