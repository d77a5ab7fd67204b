"""The server under ordinary use on a busy machine. `PICMILL_LOAD=200` makes that many submissions and edits."""

import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from tests.product import free_port, wait_until
from tests.stack.test_up import up

SUBMISSIONS = int(os.environ.get("PICMILL_LOAD", 20))

# A run that writes task states, events and logs until the test lets it end.
FLOW = """
import time
from pathlib import Path
from prefect import flow, get_run_logger, task

@task
def step():
    get_run_logger().info("A step.")
    time.sleep(0.3)

@flow
def busy(until: str):
    while not Path(until).exists():
        step()
"""


@contextmanager
def every_core_loaded():
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"
    with ExitStack() as cleanup:
        for _ in range(os.cpu_count()):
            cleanup.callback(cleanup.enter_context(subprocess.Popen([sys.executable, "-c", spin])).kill)
        yield


def start_busy_run(api, folder, pool):
    deployment = api.post(
        "/deployments/",
        name=f"busy-{pool}",
        flow_id=api.post("/flows/", name="busy")["id"],
        work_pool_name=pool,
        pull_steps=[{"prefect.deployments.steps.set_working_directory": {"directory": str(folder / "flow")}}],
        entrypoint="busy.py:busy",
        enforce_parameter_schema=False,
    )
    return api.start(deployment["name"], until=str(folder / "done"))["id"]


@pytest.mark.timeout(300 + 3 * SUBMISSIONS)
def test_every_form_and_schedule_edit_is_accepted_while_two_runs_are_active(tmp_path):
    recipe = {"name": "demo", "sources": [{"kind": "folder", "path": "flow"}], "schedule": "0 0 29 2 *"}
    (tmp_path / "demo.yaml").write_text(json.dumps(recipe))
    (tmp_path / "flow").mkdir()
    (tmp_path / "flow/busy.py").write_text(FLOW)
    with up(tmp_path, (free_port(), free_port())) as stack:
        api = stack.api
        busy = [start_busy_run(api, tmp_path, pool) for pool in ("cpu", "gpu")]
        form, watch = api.deployment("build")["id"], api.deployment("watch-demo")
        token = api.client.get("/csrf-token", params={"client": "browser"}).json()["token"]
        # The server drops a connection after a refusal, which would hide the count behind the next request's error.
        headers = {"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": "browser", "Connection": "close"}
        # For tomorrow, or the worker would start a process for each of them.
        later = {"type": "SCHEDULED", "state_details": {"scheduled_time": str(datetime.now(UTC) + timedelta(days=1))}}

        def states():
            return [api.client.get(f"/flow_runs/{run}").json()["state_type"] for run in busy]

        def submit(number):
            body = {"name": f"form-{number}", "parameters": {"project": "demo"}, "state": later}
            return api.client.post(f"/deployments/{form}/create_flow_run", json=body, headers=headers)

        def edit(number):
            address = f"/deployments/{watch['id']}/schedules/{watch['schedules'][0]['id']}"
            return api.client.patch(address, json={"schedule": {"cron": f"{number % 60} 0 29 2 *"}}, headers=headers)

        wait_until(lambda: states() == ["RUNNING"] * 2)
        with every_core_loaded(), ThreadPoolExecutor() as tabs:
            answers = list(tabs.map(lambda act: [act(number) for number in range(SUBMISSIONS)], (submit, edit)))
        counts = [Counter(answer.status_code for answer in each) for each in answers]
        seconds = sorted(answer.elapsed.total_seconds() for each in answers for answer in each)
        print(f"Forms and edits: {counts}. Median {seconds[len(seconds) // 2]:.2f} s, slowest {seconds[-1]:.2f} s.")
        assert counts == [{201: SUBMISSIONS}, {204: SUBMISSIONS}]
        assert api.post("/flow_runs/count", deployments={"id": {"any_": [form]}}) == SUBMISSIONS
        assert api.deployment("watch-demo")["schedules"][0]["schedule"]["cron"] == f"{(SUBMISSIONS - 1) % 60} 0 29 2 *"
        assert states() == ["RUNNING"] * 2
        (tmp_path / "done").touch()
        wait_until(lambda: states() == ["COMPLETED"] * 2)
    assert "database is locked" not in (tmp_path / ".picmill-stack/logs/prefect.log").read_text()
