"""What a run shows in the Prefect UI. Never a picture, a URL or a group, so `forget` has nothing to remove here."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

import httpx
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.context import FlowRunContext, SyncClientContext, TaskRunContext
from prefect.runtime import flow_run

from picmill.core import progress
from picmill.core.hashing import fingerprint
from picmill.report.markup import markdown_text
from picmill.tasks.telling import started_run

PROGRESS_SECONDS = 3


def in_run(_record: object = None) -> bool:
    return bool(FlowRunContext.get() or TaskRunContext.get())


def artifact_key(project: str, what: str) -> str:
    """A key may hold only a-z, digits and dashes, so any other name gets a hash to keep it apart."""
    plain = re.sub(r"[^a-z0-9]+", "-", project.lower()).strip("-")
    return "-".join(filter(None, ["picmill", plain, "" if plain == project else fingerprint(project)[:6], what]))


def _create(kind: str, key: str | None, description: str, data: Any) -> UUID:
    artifact = ArtifactCreate(
        type=kind, key=key, description=description, data=data, flow_run_id=started_run() or flow_run.id
    )
    with SyncClientContext.get_or_create() as context:
        return context.client.create_artifact(artifact).id


def show_markdown(project: str, what: str, description: str, markdown: str) -> None:
    _create("markdown", artifact_key(project, what), f"{markdown_text(project)}: {description}", markdown)


def show_table(project: str, what: str, description: str, rows: list[dict[str, Any]]) -> None:
    _create("table", artifact_key(project, what), f"{markdown_text(project)}: {description}", json.dumps(rows))


@contextmanager
def show_progress(title: str, total: int | None) -> Iterator[progress.Advance]:
    """Shows a step once it has lasted a few seconds."""
    done, due, artifact = 0, time.monotonic() + PROGRESS_SECONDS, None

    def show(percent: float) -> None:
        nonlocal artifact
        if artifact is None:
            artifact = _create("progress", None, title, percent)
        else:
            with SyncClientContext.get_or_create() as context:
                context.client.update_artifact(artifact, ArtifactUpdate(data=percent))

    def advance(amount: int) -> None:
        nonlocal done, due
        done += amount
        if total and time.monotonic() >= due and in_run():
            due = time.monotonic() + PROGRESS_SECONDS
            with suppress(httpx.HTTPError):  # a server that is restarting must not stop a crawl
                show(min(100.0, 100 * done / total))

    yield advance
    if artifact:
        show(100.0)
