"""From a dataset version to a scored, gated model."""

import logging
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from picmill.errors import UserError
from picmill.flows.common import (
    DatasetVersion,
    ModelVersion,
    ProjectName,
    RecipeVersion,
    StoreAddress,
    picmill_flow,
    replanning,
)
from picmill.models.hardware import gpus
from picmill.report.comparison import Contender
from picmill.report.standing import refresh_reports
from picmill.store.lease import working
from picmill.store.project import Project, open_project
from picmill.tasks import training as tasks
from picmill.tasks.artifacts import gathering_artifacts
from picmill.tasks.notices import notify, warn_no_gpu
from picmill.tasks.running import run_each
from picmill.training.assessment import Assessment
from picmill.training.comparison import contenders
from picmill.training.job import Job
from picmill.training.versions import is_finished, model_version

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
) -> Modelled:
    """Train the recipe's model on a dataset version, once, then evaluate it."""
    opened = open_project(project, store)
    recipe = opened.recipe_version(recipe)
    modelled = replanning(lambda: _train(opened, dataset, recipe, expect_gpu))
    if not is_finished(opened.state(), modelled.model, opened.recipe(recipe)):
        with gathering_artifacts():
            evaluation_flow(project, store, modelled.model, recipe)
    return modelled


def _train(project: Project, dataset: str, recipe: str, expect_gpu: bool) -> Modelled:
    record, settings = project.dataset(dataset), project.recipe(recipe)
    version = model_version(record, settings.model)
    with working(project, f"train-{version}"):
        if project.state().model(version):
            log.info("The model for dataset %s exists already.", record.version)
            return Modelled(version, trained=False, embedded=0)
        if expect_gpu and not gpus():
            warn_no_gpu()
        job = Job(project, record, recipe, settings.model)
        embedded = tasks.embed_all(job, settings.dask)
        tasks.train(job)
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
        model = project.model(version or before.models[-1].version)
        assessment = Assessment(project, project.model(model.refit_of or model.version), recipe)
        tasks.judge(assessment)
        model, settings = assessment.model, assessment.recipe
        if settings.gate.refit and model.passed and not before.refit(model.version):
            job = Job(project, assessment.material.dataset, model.recipe, project.recipe(model.recipe).model)
            tasks.embed_all(job, settings.dask)  # `compare` leaves the test split's features out
            tasks.refit(job, model)
        tasks.report(assessment)
    refresh_reports(project)
    earlier = before.model(model.version)
    if model.metrics and earlier and (earlier.judged, earlier.judged_in) != (model.judged, model.judged_in):
        event = "promoted" if project.state().in_use(model.version) else "refused"
        notify(event, project.name, f"{model.reason} {model.metrics.sentence}", model=model.version)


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
        warn_no_gpu()
    each, shared = (
        [[model] for model in contenders(settings)],
        {"project": opened, "dataset": dataset, "recipe": recipe},
    )
    found = replanning(lambda: run_each("Comparing", tasks.contend, each, settings.dask, **shared))
    return tasks.rank(opened, dataset, found)
