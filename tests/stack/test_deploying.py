"""Registering on a real Prefect server: each project's deployments, and the user's settings, which stay."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import yaml

from picmill.api.projects import registered
from picmill.stack.launcher import PREFECT
from picmill.stack.settings import NO_TELEMETRY, server_settings
from tests.product import as_json, command, free_port, listens, recipe_for, wait_until
from tests.stack.test_up import Api, up

ROOT = Path(__file__).parents[2]
GENERAL = ["watch", "build", "train", "evaluate", "compare", "run", "promote"]
KINDS = {"watch": "cpu", "run": "cpu", "build": "cpu", "train": "gpu", "compare": "gpu", "promote": "cpu"}
TRAINING, CRASHES = "picmill trains each new dataset version", "picmill marks silent runs as crashed"
LEAP_DAY, CHANGED, EDITED, ADDED = (f"0 {hour} 29 2 *" for hour in range(4))
PASSWORD = "tester:password"


class Server(Api):
    def send(self, method, path, body=None):
        token = self.client.get("/csrf-token", params={"client": "test"}).json()["token"]
        headers = {"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": "test"}
        self.client.request(method, path, json=body, headers=headers).raise_for_status()

    def edit(self, name, **fields):
        self.send("PATCH", f"/deployments/{self.deployment(name)['id']}", fields)

    def add_schedule(self, name, cron):
        self.send("POST", f"/deployments/{self.deployment(name)['id']}/schedules", [{"schedule": {"cron": cron}}])

    def change_schedule(self, method, name, cron, **fields):
        watch = self.deployment(name)
        (found,) = [each for each in watch["schedules"] if each["schedule"]["cron"] == cron]
        self.send(method, f"/deployments/{watch['id']}/schedules/{found['id']}", fields or None)

    def schedules(self, name):
        return sorted((each["schedule"]["cron"], each["active"]) for each in self.deployment(name)["schedules"])

    def automations(self):
        found = self.post("/automations/filter")
        assert len({each["name"] for each in found}) == len(found)
        return {each["name"]: each for each in found}

    def edit_automation(self, called, **fields):
        found = self.automations()[called]
        kept = {key: found[key] for key in ("name", "enabled", "trigger", "actions")}
        self.send("PUT", f"/automations/{found['id']}", kept | fields)

    def everything(self):
        return {each["name"]: each for each in self.post("/deployments/filter")}, self.automations()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    settings = server_settings(str(tmp_path_factory.mktemp("prefect")), PASSWORD, address)
    settings |= {"PREFECT_SERVER_CSRF_PROTECTION_ENABLED": "true", "PREFECT_SERVER_UI_ENABLED": "false"}
    start = [sys.executable, "-m", "picmill.stack.prefect_server", str(port)]
    with subprocess.Popen(start, env=os.environ | settings) as process:
        try:
            wait_until(lambda: listens(port))
            yield address
        finally:
            process.kill()


@pytest.fixture
def server(address, tmp_path, monkeypatch):
    """An empty server, which commands in an empty folder are pointed at."""
    server = Server(address, PASSWORD)
    for kind in ("automations", "deployments"):
        for each in server.post(f"/{kind}/filter"):
            server.send("DELETE", f"/{kind}/{each['id']}")
    client = {"PREFECT_API_URL": f"{address}/api", "PREFECT_API_AUTH_STRING": PASSWORD, "PREFECT_HOME": str(tmp_path)}
    for name, value in (NO_TELEMETRY | client).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    return server


def recipe(name="demo", schedule=LEAP_DAY):
    Path("demo.yaml").write_text(json.dumps(recipe_for("photos", name=name, schedule=schedule)))
    return "demo.yaml"


def prefect_deploy(folder):
    subprocess.run([*PREFECT, "--no-prompt", "deploy", "--all"], cwd=folder, check=True, capture_output=True)


def deploy_as_older_picmill(server, tmp_path):
    """It gave `prefect deploy` its prefect.yaml, with an entry added for the recipe's watch."""
    for pool in {"cpu", "gpu"} - {each["name"] for each in server.post("/work_pools/filter")}:
        server.post("/work_pools/", name=pool, type="process")
    config = yaml.safe_load((ROOT / "prefect.yaml").read_text())
    entries = {entry["name"]: entry for entry in config["deployments"] if entry["name"] != "promote"}
    watch = {
        "name": "watch-demo",
        "parameters": {"project": "demo", "store": registered(recipe(), None)[0].store.url},
        "schedules": [{"cron": LEAP_DAY, "timezone": "UTC"}],
        "concurrency_limit": {"limit": 1, "collision_strategy": "CANCEL_NEW"},
    }
    config["deployments"] = [*entries.values(), entries["watch"] | watch]
    (tmp_path / "prefect.yaml").write_text(yaml.safe_dump(config))
    prefect_deploy(tmp_path)


def save(page, control):
    """SQLite refuses a write that collides with a worker's, and the UI leaves it to the user to click again."""
    for _ in range(5):
        with page.expect_response(lambda response: response.request.method == "PATCH") as sent:
            control.click()
        if sent.value.status != 503:
            break
    assert sent.value.ok, sent.value.text()


def test_a_schedule_and_an_automation_changed_in_the_ui_survive_a_restart(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe()
    ports = free_port(), free_port()
    with up(tmp_path, ports) as stack, browser.new_page() as page:
        server = Server(stack.ui, stack.password)
        page.set_default_timeout(60_000)
        page.goto(stack.ui)
        page.locator("input[type=password]").fill(stack.password)
        page.get_by_role("button", name="Login").click()
        page.get_by_role("link", name="Automations").click()
        save(page, page.get_by_role("listitem", name=TRAINING).get_by_role("switch"))
        page.goto(f"{stack.ui}/deployments/deployment/{server.deployment('watch-demo')['id']}")
        schedules = page.get_by_role("complementary")
        schedules.get_by_role("button", name="Open menu").click()
        page.get_by_role("menuitem", name="Edit").click()
        page.get_by_role("textbox", name="Value").fill(EDITED)
        save(page, page.get_by_role("button", name="Save"))
        save(page, schedules.get_by_role("switch", name="At 02:00 AM"))
    with up(tmp_path, ports):
        assert server.schedules("watch-demo") == [(EDITED, False)]
        enabled = {name: each["enabled"] for name, each in server.automations().items()}
        assert enabled == {TRAINING: False, CRASHES: True}
        server.start("promote-demo", rollback=True)
        (run,) = server.finished("promote-demo", 1)
        assert "demo has no earlier promoted model" in run["state"]["message"]


def test_every_project_has_its_own_deployments_and_only_a_given_recipe_is_watched(server, tmp_path):
    names = ["demo", "Demo", "a b", "a-b", "2024", "watch-demo", "café.1"]
    for name in names:
        registered(recipe(name), None)
    command("deploy", recipe("a b"))
    told = as_json("deploy", recipe("demo"))["deployments"]
    found, automations = server.everything()
    assert sorted(told) == sorted(found) == sorted(GENERAL + [f"{kind}-{name}" for kind in KINDS for name in names])
    for name in names:
        for kind, pool in KINDS.items():
            each = found[f"{kind}-{name}"]
            assert each["parameters"].items() >= {"project": name, "store": str(tmp_path / ".picmill")}.items()
            assert (each["work_pool_name"], each["flow_id"]) == (pool, found[kind]["flow_id"])
            assert name in each["description"] and "\n" not in each["description"]
    assert {name for name, each in found.items() if each["schedules"]} == {"watch-a b", "watch-demo"}
    assert server.schedules("watch-a b") == [(LEAP_DAY, True)]
    assert found["watch-demo"]["global_concurrency_limit"]["limit"] == 1
    assert found["watch-demo"]["concurrency_options"]["collision_strategy"] == "CANCEL_NEW"
    assert set(automations) == {TRAINING, CRASHES}

    published = [{"project": name, "store": "s", "dataset": "0123", "recipe": "4e5"} for name in ("demo", "2024")]
    event = {"event": "picmill.dataset.published", "resource": {"prefect.resource.id": "picmill.dataset.0123"}}
    for count, payload in enumerate(published, 1):
        emit = f"from prefect.events import emit_event; emit_event(**{event | {'payload': payload}})"
        subprocess.run([sys.executable, "-c", emit], check=True)
        wait_until(lambda: len(server.runs("train")) >= count, 30)  # noqa: B023 - called at once
    started = [run["parameters"] for run in server.post("/flow_runs/filter") if not run["auto_scheduled"]]
    assert sorted(started, key=lambda each: each["project"]) == [
        each | {"expect_gpu": True} for each in published[::-1]
    ]


def test_what_the_user_set_survives(server):
    command("deploy", recipe())
    pool = server.post("/work_pools/", name=f"mine-{uuid.uuid4()}", type="process")["name"]
    server.change_schedule("PATCH", "watch-demo", LEAP_DAY, schedule={"cron": EDITED}, active=False)
    server.add_schedule("watch-demo", ADDED)
    server.add_schedule("run", ADDED)
    server.edit("watch-demo", concurrency_limit=3, concurrency_options={"collision_strategy": "ENQUEUE"})
    server.edit("train", parameters={"expect_gpu": False, "project": "demo"}, work_pool_name=pool, paused=True)
    server.edit("build-demo", description="Mine", tags=["mine"], job_variables={"env": {"A": "b"}})
    server.edit("run-demo", parameters={"project": "demo", "store": "elsewhere", "look": "newest"})
    server.edit_automation(TRAINING, name="Renamed", enabled=False)
    own = {key: server.automations()["Renamed"][key] for key in ("trigger", "actions")}
    server.post("/automations/", name="My own", **own)
    server.send("DELETE", f"/automations/{server.automations()[CRASHES]['id']}")
    before = server.everything()
    assert "keeps the schedules set in Prefect" in command("deploy", recipe()).stderr
    command("deploy")
    assert server.everything() == before


def test_a_changed_recipe_replaces_only_the_schedule_that_it_made(server):
    command("deploy", recipe())
    server.change_schedule("PATCH", "watch-demo", LEAP_DAY, schedule={"cron": EDITED}, active=False, slug="renamed")
    server.add_schedule("watch-demo", ADDED)
    registered(recipe(schedule=CHANGED), None)  # as `picmill run` does
    assert f"'{CHANGED}' replaces '{EDITED}'. It stays paused." in command("deploy", "demo.yaml").stderr
    assert server.schedules("watch-demo") == [(CHANGED, False), (ADDED, True)]

    server.change_schedule("DELETE", "watch-demo", CHANGED)
    command("deploy", "demo.yaml")
    assert server.schedules("watch-demo") == [(ADDED, True)]
    assert f"replaces the deleted '{CHANGED}'" in command("deploy", recipe()).stderr
    assert server.schedules("watch-demo") == [(LEAP_DAY, True), (ADDED, True)]


def test_an_older_server_is_taken_over_with_its_settings_and_gets_the_new_forms(server, tmp_path):
    deploy_as_older_picmill(server, tmp_path)
    server.change_schedule("PATCH", "watch-demo", LEAP_DAY, schedule={"cron": EDITED})
    server.add_schedule("watch-demo", ADDED)
    server.edit_automation(TRAINING, name="Renamed", enabled=False)
    saved = {"project": "demo", "gone": 1, "look": "no longer a choice"}
    server.edit("build", parameter_openapi_schema={"type": "object", "properties": {}}, parameters=saved, paused=True)
    renamed = server.automations()["Renamed"]

    assert "build no longer takes gone=1" in command("deploy", recipe()).stderr
    build = server.deployment("build")
    assert (build["parameters"], build["paused"]) == ({"project": "demo"}, True)
    assert "accept_loss" in build["parameter_openapi_schema"]["properties"]
    assert "demo" in server.deployment("watch-demo")["description"]
    assert server.schedules("watch-demo") == [(EDITED, True), (ADDED, True)]
    assert set(server.automations()) == {"Renamed", CRASHES} and server.automations()["Renamed"] == renamed

    assert f"replaces '{EDITED}'" in command("deploy", recipe(schedule=CHANGED)).stderr
    assert server.schedules("watch-demo") == [(CHANGED, True), (ADDED, True)]


def test_a_deleted_pool_or_deployment_comes_back_and_prefect_deploy_adds_no_second_automation(server):
    command("deploy")
    server.edit_automation(TRAINING, enabled=False)
    server.send("DELETE", f"/deployments/{server.deployment('train')['id']}")
    server.send("DELETE", "/work_pools/gpu")
    command("deploy")
    before, automations = server.everything()
    assert before["compare"]["work_pool_name"] == "gpu"
    assert [each["deployment_id"] for each in automations[TRAINING]["actions"]] == [before["train"]["id"]]
    assert not automations[TRAINING]["enabled"]

    prefect_deploy(ROOT)
    after, automations = server.everything()
    assert set(after) == set(GENERAL) and set(automations) == {TRAINING, CRASHES}
    for field in ("id", "entrypoint", "parameters", "job_variables", "work_pool_name", "description"):
        assert {name: after[name][field] for name in GENERAL} == {name: before[name][field] for name in GENERAL}


def test_a_namesake_in_another_store_takes_the_deployments_only_when_its_recipe_is_given(server, tmp_path):
    command("deploy", recipe(), "--store", "first")
    registered(recipe(), "second")
    assert "stay with its namesake" in command("deploy", "--store", "second").stderr
    assert server.deployment("run-demo")["parameters"]["store"] == str(tmp_path / "first")
    assert "move from" in command("deploy", recipe(), "--store", "second").stderr
    assert {server.deployment(f"{kind}-demo")["parameters"]["store"] for kind in KINDS} == {str(tmp_path / "second")}
