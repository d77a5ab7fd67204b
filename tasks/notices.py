"""Telling others: Prefect's event for a dataset that wants training, and the optional webhook."""

import logging
import os
from typing import Any

from prefect.events import emit_event

from picmill.store.project import Project
from picmill.tasks.artifacts import show_markdown
from picmill.tasks.running import running

log = logging.getLogger(__name__)

DATASET_EVENT = "picmill.dataset.published"


def announce(project: Project, dataset: str, recipe: str) -> None:
    payload = {"project": project.name, "store": project.store.url, "dataset": dataset, "recipe": recipe}
    emit_event(DATASET_EVENT, {"prefect.resource.id": f"picmill.dataset.{dataset}"}, payload=payload)


def notify(event: str, project: str, text: str, **details: Any) -> None:
    """The address is a secret, so it comes from the environment and is never logged."""
    address = os.environ.get("PICMILL_WEBHOOK")
    if not address:
        return
    import requests

    try:
        body = {"event": event, "project": project, "message": text, **details}
        requests.post(address, json=body, timeout=10, allow_redirects=False).raise_for_status()
    except requests.RequestException as error:
        log.warning("The webhook was not delivered (%s).", type(error).__name__)


def notify_failure(flow: Any, flow_run: Any, state: Any) -> None:
    """A failed child fails its parent, which alone tells of it."""
    if flow_run.parent_task_run_id is None:
        with running():
            notify("failed", flow_run.parameters.get("project", ""), state.message or "", run=flow_run.name)


def warn_no_gpu(project: str) -> None:
    text = (
        "NO GPU FOUND. This run was sent to the GPU pool, and trains on the CPU instead. "
        "Check the worker's driver, and that picmill is installed with its `gpu` extra."
    )
    log.warning(text)
    show_markdown(project, "no-gpu", "this run found no GPU", f"# {text}")
