"""Registering prefect.yaml's deployments, and a project's scheduled watch, on a Prefect server."""

import os
import subprocess
import tempfile
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from picmill.cli.opening import Where, registered
from picmill.cli.orchestration import configured_server
from picmill.errors import RunError, UserError
from picmill.stack.discovery import join_stack
from picmill.stack.launcher import POOLS, PREFECT

if TYPE_CHECKING:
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
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.workers.process import ProcessWorker

    present = {pool.name for pool in client.read_work_pools()}
    for name in POOLS:
        if name not in present:
            template = ProcessWorker.get_default_base_job_template()
            client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))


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
