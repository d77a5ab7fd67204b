"""Registering prefect.yaml's deployments, and a project's scheduled watch, on a Prefect server."""

import os
import subprocess
import tempfile
from contextlib import suppress
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import yaml

from picmill.cli.opening import Where, registered
from picmill.cli.orchestration import configured_server
from picmill.errors import RunError, UserError
from picmill.stack.discovery import join_stack
from picmill.stack.launcher import POOLS, PREFECT

if TYPE_CHECKING:
    from httpx import Response
    from prefect.client.orchestration import SyncPrefectClient

SILENCE = timedelta(seconds=90)  # three of the heartbeats that prefect.yaml asks for
CRASH_AUTOMATION = "picmill marks silent runs as crashed"


def deploy(recipe: str | None, store: Where) -> list[str]:
    store = join_stack(store)
    if not configured_server():
        raise UserError("No Prefect server is configured. Set PREFECT_API_URL, or use `picmill up`.")
    from prefect.client.orchestration import get_client

    config = yaml.safe_load(files("picmill.stack").joinpath("prefect.yaml").read_bytes())
    if recipe:
        project, version = registered(recipe, store)
        watch = next(entry for entry in config["deployments"] if entry["name"] == "watch")
        scheduled = {
            "name": f"watch-{project.name}",
            "parameters": {"project": project.name, "store": project.store.url},
            "schedules": [{"cron": project.recipe(version).schedule, "timezone": "UTC"}],
            # Ticks that fall during a long crawl are skipped, not piled up.
            "concurrency_limit": {"limit": 1, "collision_strategy": "CANCEL_NEW"},
        }
        config["deployments"].append(watch | scheduled)
    with get_client(sync_client=True) as client:
        _create_pools(client)
        _register(config)
        _watch_heartbeats(client)
    return [entry["name"] for entry in config["deployments"]]


def _create_pools(client: "SyncPrefectClient") -> None:
    """Through the API, because `prefect work-pool create` makes the server call GitHub."""
    from httpx import HTTPStatusError
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.exceptions import ObjectAlreadyExists, ObjectUnsupported
    from prefect.workers.process import ProcessWorker

    try:
        present = {pool.name for pool in client.read_work_pools()}
        for name in POOLS:
            if name not in present:
                template = ProcessWorker.get_default_base_job_template()
                with suppress(ObjectAlreadyExists):  # another `deploy` came first
                    client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))
    except ObjectUnsupported as error:
        raise _pools_refused(cast(HTTPStatusError, error.http_exc).response) from None
    except HTTPStatusError as error:
        raise _pools_refused(error.response) from None


def _pools_refused(response: "Response") -> UserError | RunError:
    try:
        reason = str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        reason = response.reason_phrase
    cause = (
        f"The Prefect server refused to create the process work pools {' and '.join(POOLS)} "
        f"({response.status_code}: {reason[:300].rstrip('.')})."
    )
    if not response.is_client_error or response.status_code == 429:
        return RunError(f"{cause} Try again later.")
    return UserError(
        f"{cause} picmill runs on workers of your own, so on Prefect Cloud it needs a plan with room for two hybrid "
        "work pools, and a key that may create them. Change the plan or the key, or unset PREFECT_API_URL and use "
        "`picmill up`, which runs a server of its own."
    )


def _register(config: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "prefect.yaml").write_text(yaml.safe_dump(config))
        command = [*PREFECT, "--no-prompt", "deploy", "--all"]
        done = subprocess.run(command, cwd=folder, env=os.environ, capture_output=True, text=True)
    if done.returncode:
        last = (done.stderr or done.stdout).strip().splitlines()[-3:]
        raise RunError(f"Prefect refused the deployments: {' '.join(last)}")


def _watch_heartbeats(client: "SyncPrefectClient") -> None:
    """Without this, a run whose worker died stays Running for good. Only runs of picmill's flows are watched."""
    from prefect.client.schemas.objects import StateType
    from prefect.events.actions import ChangeFlowRunState
    from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture

    if client.read_automations_by_name(CRASH_AUTOMATION):
        return
    trigger = EventTrigger(
        after={"prefect.flow-run.heartbeat"},
        expect={"prefect.flow-run.*"},
        match={"prefect.resource.id": "prefect.flow-run.*"},
        match_related={"prefect.resource.role": "flow", "prefect.resource.name": "picmill-*"},
        for_each={"prefect.resource.id"},
        posture=Posture.Proactive,
        within=SILENCE,
    )
    crash = ChangeFlowRunState(state=StateType.CRASHED, message="No heartbeat for 90 s: its worker is gone.")
    client.create_automation(AutomationCore(name=CRASH_AUTOMATION, trigger=trigger, actions=[crash]))
