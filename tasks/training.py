"""The tasks that train, score and compare models."""

import shlex
import threading
from functools import partial

from picmill.recipe.model import Model
from picmill.report import account
from picmill.report.comparison import Contender, comparison_markdown
from picmill.report.links import report_link
from picmill.report.markup import markdown_text
from picmill.report.summary import summary_markdown
from picmill.store.project import Project
from picmill.tasks.artifacts import show_markdown
from picmill.tasks.running import run_each, stage
from picmill.tasks.telling import for_a_form, tell
from picmill.training import comparison
from picmill.training.assessment import Assessment
from picmill.training.job import Job
from picmill.training.stored_dataset import embed_batch

embed = stage("embed")(embed_batch)
train, refit = stage("train")(Job.train), stage("refit")(Job.refit)
judge = stage("score and gate")(Assessment.judge)
_one_contender = threading.Lock()  # one fills the machine, and its times would otherwise mean nothing


def embed_all(job: Job, dask: str | None) -> tuple[int, float]:
    return job.embed(partial(run_each, work=embed, dask=dask))


@stage("report")
def report(assessment: Assessment) -> None:
    content, project = assessment.report(), assessment.project
    show_model(project, content.model_version, summary_markdown(content, for_a_form))


def show_model(project: Project, version: str, summary: str | None = None) -> None:
    """An artifact that opens with the model in use and the way to the full report, and the same in the log."""
    state, link = project.state(), report_link(project, version)
    model = project.model(version)
    lines = account.of_model(state, model)
    command = f"picmill report {shlex.quote(project.name)} --version {version}"
    tell(*lines, f"The full report: {link or command}")
    way = f"[Open the full report]({link})" if link else markdown_text(f"The full report: {command}")
    body = [markdown_text(account.in_use(state)), summary] if summary else [markdown_text(for_a_form(x)) for x in lines]
    show_markdown(
        project.name, "report", ", ".join([f"model {version}", *account.score_of(model)]), "\n\n".join([way, *body])
    )


@stage("train a contender")
def contend(batch: list[Model], project: Project, dataset: str, recipe: str) -> Contender:
    with _one_contender:
        return comparison.contend(project, dataset, recipe, batch[0])


@stage("rank")
def rank(project: Project, dataset: str, contenders: list[Contender]) -> list[Contender]:
    ranked = comparison.rank(project, dataset, contenders)
    show_markdown(project.name, "comparison", f"models on dataset {dataset}", comparison_markdown(ranked))
    return ranked
