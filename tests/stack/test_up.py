"""`picmill up`, operated as a user would: through its UI, its API and other commands."""

import json
import os
import stat
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import httpx
import psutil
import pytest

from picmill.demo.portal import demo_recipe, serve_portal
from tests.product import PICMILL, as_json, command, free_port, listens, wait_until


class Api:
    def __init__(self, ui, password):
        self.client = httpx.Client(base_url=f"{ui}/api", auth=tuple(password.split(":")), timeout=60)

    def post(self, path, **body):
        token = self.client.get("/csrf-token", params={"client": "test"}).json()["token"]
        headers = {"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": "test"}
        return self.client.post(path, json=body, headers=headers).raise_for_status().json()

    def deployment(self, name):
        return self.post("/deployments/filter", deployments={"name": {"any_": [name]}})[0]

    def runs(self, name):
        found = self.post("/flow_runs/filter", deployments={"name": {"any_": [name]}}, sort="START_TIME_ASC")
        return [run for run in found if not run["auto_scheduled"]]

    def finished(self, name, count):
        """The deployment's runs, once so many of them have ended."""

        def ended():
            runs = [run for run in self.runs(name) if run["state_type"] in ("COMPLETED", "FAILED", "CRASHED")]
            return len(runs) >= count and runs

        return wait_until(ended, 200)

    def start(self, name, **parameters):
        return self.post(f"/deployments/{self.deployment(name)['id']}/create_flow_run", parameters=parameters)


@contextmanager
def webhook():
    class Listener(BaseHTTPRequestHandler):
        def do_POST(self):
            server.notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Listener) as server:
        server.notices = []
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def up(folder, ports, env=None):
    arguments = [PICMILL, "up", "demo.yaml", "--json", "--port", str(ports[0]), "--s3-port", str(ports[1])]
    if ports[2:]:
        arguments += ["--serve", "demo", "--serve-port", str(ports[2])]
    with psutil.Popen(arguments, cwd=folder, env=env, stdout=subprocess.PIPE) as process:
        try:
            ready = json.loads(process.stdout.readline())
            password = json.loads(Path(ready["passwords"]).read_text())["prefect"]
            yield SimpleNamespace(process=process, password=password, api=Api(ready["ui"], password), **ready)
        finally:
            if process.poll() is None:
                process.terminate()


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("project"), (free_port(), free_port(), free_port())
    with serve_portal([2023, 2024], universities=2) as portal, webhook() as hook:
        (folder / "demo.yaml").write_text(json.dumps(demo_recipe(portal.url) | {"schedule": "0 0 29 2 *"}))
        with up(folder, ports, os.environ | {"PICMILL_WEBHOOK": f"http://127.0.0.1:{hook.server_port}"}) as running:
            running.folder, running.ports, running.portal, running.hook = folder, ports, portal, hook
            yield running


def test_the_stack_is_closed_to_strangers(stack):
    assert httpx.post(f"{stack.ui}/api/flow_runs/filter").status_code in (401, 403)
    assert httpx.get(f"{stack.ui}/api/admin/settings").status_code == 401
    assert httpx.get(f"{stack.s3}/picmill/picmill.json").status_code == 403
    for address in (f"{stack.ui}/api/health", f"{stack.s3}/picmill"):
        assert "access-control-allow-origin" not in httpx.get(address, headers={"Origin": "http://evil.test"}).headers
    assert stat.S_IMODE((stack.folder / ".picmill-stack/passwords.json").stat().st_mode) == 0o600
    sockets = [each for child in stack.process.children(recursive=True) for each in child.net_connections()]
    assert {each.laddr.ip for each in sockets} - {"::1"} == {"127.0.0.1"}


def test_a_busy_port_and_a_second_stack_are_named(stack, tmp_path):
    assert f"Port {stack.ports[0]}" in command("up", "--port", stack.ports[0], cwd=tmp_path, code=2).stderr
    assert "already running" in command("up", cwd=stack.folder, code=2).stderr
    busy = command("up", "--serve", "demo", "--serve-port", stack.ports[2], cwd=tmp_path, code=2)
    assert "--serve-port" in busy.stderr


def test_a_project_with_no_model_yet_is_served_as_unavailable(stack):
    assert httpx.get(f"{stack.serving}/health", timeout=60).json()["status"] == "no_model"
    assert httpx.post(f"{stack.serving}/predict", content=b"picture").status_code == 503


def test_a_run_started_from_its_form_completes_with_artifacts(stack, browser):
    page = browser.new_page()
    page.set_default_timeout(60_000)
    page.goto(stack.ui)
    page.locator("input[type=password]").fill(stack.password)
    page.get_by_role("button", name="Login").click()
    page.get_by_role("link", name="Deployments").first.wait_for()
    page.goto(f"{stack.ui}/deployments/deployment/{stack.api.deployment('run')['id']}/run")
    page.get_by_label("project").first.fill("demo")
    page.wait_for_timeout(1500)  # the form takes a field's value after a pause in typing
    with page.expect_response("**/create_flow_run"):
        page.get_by_role("button", name="Submit").click()
    (run,) = stack.api.finished("run", 1)
    assert run["state_type"] == "COMPLETED"
    shown = stack.api.post("/artifacts/filter", flow_runs={"id": {"any_": [run["id"]]}})
    keys = {artifact["key"]: artifact["id"] for artifact in shown}
    assert "picmill-demo-dataset" in keys
    page.goto(f"{stack.ui}/artifacts/artifact/{keys['picmill-demo-report']}")
    page.get_by_text("Better than guessing").first.wait_for()
    current = as_json("status", "demo", cwd=stack.folder)["current"]
    assert wait_until(lambda: httpx.get(f"{stack.serving}/health").json().get("version")) == current


def test_a_new_year_is_trained_once_on_the_gpu_pool_with_no_further_action(stack):
    api, portal = stack.api, stack.portal
    assert api.deployment("watch-demo")["schedules"][0]["schedule"]["cron"] == "0 0 29 2 *"
    before = as_json("status", "demo", cwd=stack.folder)
    portal.add_year(2025)
    portal.requests.clear()
    api.start("watch-demo")
    (trained,) = api.finished("train", 1)
    assert (trained["state_type"], trained["work_pool_name"]) == ("COMPLETED", "gpu")
    assert not [path for path in portal.requests if path.endswith("2023/photo")]
    after = as_json("status", "demo", cwd=stack.folder)
    assert after["store"] == "s3://picmill"
    assert len(after["models"]) == len(before["models"]) + 1 and after["models"][-1]["passed"] is not None
    assert api.post("/artifacts/filter", artifacts={"key": {"any_": ["picmill-demo-no-gpu"]}})

    api.start("watch-demo")
    api.start("train", **trained["parameters"])  # as a repeated event would
    assert {run["state_type"] for run in api.finished("watch-demo", 2) + api.finished("train", 2)} == {"COMPLETED"}
    assert as_json("status", "demo", cwd=stack.folder) == after
    assert len(api.runs("train")) == 2


def test_a_failed_child_fails_its_parent_and_the_webhook_hears_of_it_once(stack):
    done = len(stack.api.runs("run"))
    stack.api.start("run", project="nothing")
    assert "no project nothing" in stack.api.finished("run", done + 1)[-1]["state"]["message"]
    wait_until(lambda: any(notice["event"] == "failed" for notice in stack.hook.notices))
    assert [notice["event"] for notice in stack.hook.notices].count("failed") == 1
    assert stack.hook.notices[0]["event"] == "promoted"


def test_killing_it_leaves_no_process_and_loses_no_data(stack):
    before, family = as_json("status", "demo", cwd=stack.folder), stack.process.children(recursive=True)
    stack.process.kill()
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in family), 30)
    assert not any(map(listens, stack.ports))
    with up(stack.folder, stack.ports) as again:
        assert as_json("status", "demo", cwd=stack.folder) == before
        assert again.api.runs("run")
