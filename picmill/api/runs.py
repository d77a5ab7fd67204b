"""The operations that run flows."""

import logging
from contextlib import ExitStack, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from picmill.api.projects import Target, Where, read_target, registered
from picmill.api.results import (
    BuildResult,
    CompareResult,
    Dataset,
    EvaluateResult,
    Metrics,
    Model,
    Ranked,
    RunResult,
    part_of,
)
from picmill.core.errors import StoreChanged, UserError
from picmill.dataset.build import unchanged_on_disk
from picmill.report.standing import write_report
from picmill.services.discovery import chosen_store
from picmill.stack.connection import prefect_server
from picmill.store.opening import open_store
from picmill.store.pages import write_page
from picmill.store.project import Project
from picmill.training.versions import is_finished, model_version

log = logging.getLogger(__name__)


def templates() -> list[str]:
    names = (entry.name for entry in files("picmill.recipes").iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def init(template: str, folder: str | Path = ".") -> Path:
    """Write a commented recipe to `folder`/TEMPLATE.yaml."""
    if template not in templates():
        raise UserError(f"There is no template {template}. Choose from {', '.join(templates())}.")
    path = Path(folder, f"{template}.yaml")
    if path.exists():
        raise UserError(f"{path} exists already, and was left as it is. Move it away to start afresh.")
    path.write_bytes(files("picmill.recipes").joinpath(path.name).read_bytes())
    return path


def build(
    target: Target,
    *,
    store: Where = None,
    name: str | None = None,
    refresh: bool = False,
    accept_loss: bool = False,
    split: str | None = None,
) -> BuildResult:
    """Build the dataset of a recipe or a folder."""
    project, recipe = registered(target, store, name)
    return _build(project, project.variant(recipe, split=split), refresh, accept_loss)


def _build(project: Project, recipe: str, refresh: bool, accept_loss: bool = False) -> BuildResult:
    if not refresh and (dataset := unchanged_on_disk(project, recipe)):
        return _built(project, dataset.version)
    with prefect_server():
        from picmill.flows.dataset import dataset_flow

        built = dataset_flow(project.name, project.store.url, recipe, _look(refresh), False, accept_loss)
    return _built(project, built.dataset, built.fetched, built.decoded)


def _look(refresh: bool) -> Literal["refresh", "everywhere"]:
    return "refresh" if refresh else "everywhere"


def dry_run(target: Target) -> dict[str, Any]:
    """What the sources list and how long a crawl would take. No picture is fetched and nothing is stored."""
    from picmill.sources.preview import preview

    recipe = read_target(target)
    return preview(recipe.sources, recipe.crawl)


def run(
    target: Target,
    *,
    store: Where = None,
    name: str | None = None,
    preset: str | None = None,
    refresh: bool = False,
    accept_loss: bool = False,
    split: str | None = None,
) -> RunResult:
    """Build, train, evaluate, report and promote."""
    project, recipe = registered(target, store, name)
    recipe = project.variant(recipe, preset, split)
    settings = project.recipe(recipe)
    if not refresh and (dataset := unchanged_on_disk(project, recipe)):
        version = model_version(dataset, settings.model)
        if is_finished(project.state(), version, settings):
            return _with_model(_built(project, dataset.version), project, version, trained=False)
    _expect_retraining(project)
    with prefect_server():
        from picmill.flows.pipeline import pipeline_flow

        built, modelled = pipeline_flow(project.name, project.store.url, recipe, _look(refresh), accept_loss)
    result = _built(project, built.dataset, built.fetched, built.decoded, modelled.embedded)
    return _with_model(result, project, modelled.model, modelled.trained)


def _expect_retraining(project: Project) -> None:
    from picmill.models.backbones.features import preload
    from picmill.models.plan import Plan

    if models := project.state().models:
        with suppress(StoreChanged):  # the run itself mends or reports damage
            preload(Plan(**project.get_json(models[-1].training)["plan"]))


def compare(target: Target, *, store: Where = None, name: str | None = None) -> CompareResult:
    """Build the dataset, then train the recipe's `compare` models on it and rank them on validation data."""
    project, recipe = registered(target, store, name)
    result = _build(project, recipe, refresh=False)
    with prefect_server():
        from picmill.flows.training import comparison_flow

        ranked = comparison_flow(project.name, project.store.url, result["dataset"]["version"], recipe)
    page = write_page(project, "comparison", project.get(project.state().comparison or ""))
    return {**result, "models": [part_of(entry, Ranked) for entry in ranked], "report": str(page)}


def evaluate(model: str | Path, target: Target, *, store: Where = None, version: str | None = None) -> EvaluateResult:
    """Score a project's model, or an exported one, on the labelled pictures of a folder or a recipe.

    Pictures that the model knows are left out. The store is only read.
    """
    from picmill.api.evaluating import evaluated

    return evaluated(model, target, store, version)


def run_demo(*, store: Where = None) -> RunResult:
    """Serve a generated contest portal on loopback, and run the whole pipeline on it."""
    from picmill.demo.portal import demo_recipe, serve_portal

    project, port = Project(open_store(chosen_store(store)), "demo"), 0
    if project.state().datasets:
        earlier = project.recipe()
        if not earlier.generated:
            raise UserError("This store has a project of your own called demo. Give the demo another --store.")
        port = urlsplit(getattr(earlier.sources[0], "url", "")).port or 0  # the same URLs are not fetched twice
    with ExitStack() as stack:
        try:
            portal = stack.enter_context(serve_portal(port=port))
        except OSError:
            portal = stack.enter_context(serve_portal())
        log.info("Serving a contest portal at %s. Its pictures are generated, and show no real person.", portal.url)
        return run(demo_recipe(portal.url) | {"generated": True}, store=store)


def _built(project: Project, version: str, fetched: int = 0, decoded: int = 0, embedded: int = 0) -> BuildResult:
    return {
        "name": project.name,
        "dataset": part_of(project.dataset(version), Dataset),
        "work": {"fetched": fetched, "decoded": decoded, "embedded": embedded},
    }


def _with_model(result: BuildResult, project: Project, version: str, trained: bool) -> RunResult:
    state, model = project.state(), project.model(version)
    assert model.metrics and model.report
    promoted, current = state.in_use(version), state.promoted[-1] if state.promoted else None
    about = Model(
        version=version, trained=trained, promoted=promoted, title=model.title, reason=model.reason, current=current
    )
    if refit := state.refit(version):
        about["refit"] = refit.version
    metrics = part_of(model.metrics, Metrics, exclude_none=True)
    return {**result, "model": about, "metrics": metrics, "report": str(write_report(project, model))}
