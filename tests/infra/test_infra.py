"""What can be checked of infra/ with no container engine."""

import asyncio
import json
import re
import tomllib
from pathlib import Path
from unittest.mock import Mock
from uuid import uuid4

import pytest
import typer
import yaml

from picmill.cli.main import app
from picmill.serving.access import TOKEN_VARIABLE
from picmill.serving.limits import STOP_SECONDS
from picmill.stack.launcher import POOLS

ROOT = Path(__file__).parents[2]
INFRA = ROOT / "infra"
COMPOSE = yaml.safe_load((INFRA / "compose.yaml").read_text())
SERVICES = COMPOSE["services"]
DOCKERFILE = (INFRA / "Dockerfile").read_text()
SETTINGS = [(name, value) for service in SERVICES.values() for name, value in service["environment"].items()]


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_every_password_must_come_from_the_environment():
    secrets = [value for name, value in SETTINGS if re.search("PASSWORD|SECRET|AUTH_STRING", name)]
    assert secrets
    assert all(re.fullmatch(r"(picmill:)?\$\{\w+:\?[^}]+\}", value) for value in secrets)


def test_prefect_reads_the_servers_settings_as_meant(monkeypatch):
    from prefect.settings import Settings

    for name, value in SERVICES["prefect"]["environment"].items():
        monkeypatch.setenv(name, value)
    server = Settings().server
    assert server.api.auth_string.get_secret_value() == SERVICES["deploy"]["environment"]["PREFECT_API_AUTH_STRING"]
    assert server.api.csrf_protection_enabled
    assert server.api.cors_allowed_origins == "http://127.0.0.1:4200"
    assert not server.analytics_enabled
    assert server.concurrency.lease_storage.endswith(".filesystem")
    assert server.database.connection_url.get_secret_value().startswith("postgresql+asyncpg://prefect:")


@pytest.mark.parametrize("pool", POOLS)
def test_each_pool_has_a_worker_that_sends_heartbeats(pool):
    worker = SERVICES[f"{pool}-worker"]
    assert f"--pool {pool} " in worker["command"]
    assert worker["environment"]["PREFECT_FLOWS_HEARTBEAT_FREQUENCY"] == "30"


def test_the_model_is_served_with_a_token_and_without_prefects_password():
    service = SERVICES["serve"]
    _, name, *arguments = service["command"]
    options = typer.main.get_command(app).commands[name].make_context("picmill", arguments).params
    assert (options["host"], options["wait"]) == ("0.0.0.0", True)
    assert service["ports"][0].endswith(f":{options['port']}")
    assert f":{options['port']}/health" in service["healthcheck"]["test"][-1]
    assert int(service["stop_grace_period"].removesuffix("s")) > STOP_SECONDS
    assert service["profiles"] == ["serve"]  # an .env with no token still starts the rest
    assert service["environment"][TOKEN_VARIABLE] == f"${{{TOKEN_VARIABLE}:-}}"
    assert not [name for name in service["environment"] if name.startswith("PREFECT_")]


def test_the_images_name_targets_and_extras_that_exist():
    services = [*SERVICES.values(), *yaml.safe_load((INFRA / "compose.gpu.yaml").read_text())["services"].values()]
    targets = {service["build"]["target"] for service in services if "build" in service}
    assert targets == {"cpu", "gpu"} <= set(re.findall(r"^FROM \S+ AS (\S+)", DOCKERFILE, re.MULTILINE))
    extras = {extra for listed in re.findall(r'"\.\[(.*)\]"', DOCKERFILE) for extra in listed.split(",")}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert "gpu" in extras
    assert extras <= set(project["optional-dependencies"])


def test_the_build_context_holds_all_that_the_package_is_built_from():
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {"pyproject.toml", "constraints.txt", config["project"]["readme"]}
    needed |= set(config["tool"]["setuptools"]["package-dir"].values())
    assert {f"!{name}" for name in needed} <= set((ROOT / ".dockerignore").read_text().splitlines())


def pool_template(name):
    return json.loads((INFRA / "work-pools" / f"{name}-gpu.json").read_text())


def rendered(name, kind):
    """The job that Prefect makes of a template's defaults. Its own validation of the pool comes first."""
    from prefect.server.schemas.actions import WorkPoolCreate
    from prefect.utilities.templating import apply_values

    template = pool_template(name)
    WorkPoolCreate(name="gpu", type=kind, base_job_template=template)
    properties = template["variables"]["properties"]
    defaults = {name: variable["default"] for name, variable in properties.items() if "default" in variable}
    return apply_values(template["job_configuration"], defaults)


@pytest.mark.parametrize("name", ["docker", "compose"])
def test_the_docker_pools_ask_for_a_gpu_and_mount_their_keys(name):
    job = rendered(name, "docker")
    assert job["container_create_kwargs"]["device_requests"][0]["count"] == 1
    assert "/etc/picmill/aws:/home/picmill/.aws:ro" in job["volumes"]


def test_a_job_on_composes_network_gets_the_addresses_that_composes_workers_use():
    """Left to itself, prefect-docker sends it to host.docker.internal, where a port on loopback does not answer."""
    from prefect.client.schemas import FlowRun
    from prefect.settings import PREFECT_API_URL, temporary_settings
    from prefect.workers.base import BaseJobConfiguration

    deployments = yaml.safe_load((ROOT / "picmill/stack/prefect.yaml").read_text())
    variables = deployments["definitions"]["gpu"]["job_variables"]
    with temporary_settings({PREFECT_API_URL: "http://127.0.0.1:4200/api"}):
        job = asyncio.run(
            BaseJobConfiguration.from_template_and_values(pool_template("compose"), variables, client=Mock())
        )
        job.prepare_for_flow_run(FlowRun(flow_id=uuid4()))
    expected = SERVICES["gpu-worker"]["environment"]
    shared = [name for name in expected if not re.search("KEY|AUTH_STRING", name)]
    assert {name: job.env.get(name) for name in shared} == {name: expected[name] for name in shared}
    assert rendered("compose", "docker")["networks"] == [f"{COMPOSE['name']}_default"]
    assert all("default" in SERVICES[name].get("networks", ["default"]) for name in ("prefect", "s3"))


def test_the_kubernetes_pool_asks_for_a_gpu_and_refers_to_a_secret():
    [container] = rendered("kubernetes", "kubernetes")["job_manifest"]["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert container["envFrom"] == [{"secretRef": {"name": "picmill"}}]
