"""The deployments that picmill would make on an empty server: prefect.yaml's, and each project's."""

from dataclasses import dataclass, field, replace
from importlib.resources import files
from pkgutil import resolve_name
from typing import Any

import yaml
from prefect import Flow

from picmill.store.project import Project

PROJECT_DESCRIPTIONS = {
    "watch": "Look for new pictures for {}, and build a dataset version if there are any.",
    "run": "Build, train, evaluate and promote {} in one run.",
    "build": "Build a dataset version of {}.",
    "train": "Train and evaluate a model for {}.",
    "compare": "Train several models for {} and rank them.",
    "promote": "Choose the current model of {}, or roll back.",
}


@dataclass(frozen=True)
class Plan:
    name: str
    flow: Flow[..., Any]
    entrypoint: str
    schema: dict[str, Any]
    pool: str
    description: str
    parameters: dict[str, Any]
    job_variables: dict[str, Any]
    triggers: list[dict[str, Any]] = field(default_factory=list)
    one_at_a_time: bool = False


def general_plans() -> dict[str, Plan]:
    config = yaml.safe_load(files("picmill.stack").joinpath("prefect.yaml").read_bytes())
    return {entry["name"]: _plan(entry) for entry in config["deployments"]}


def _plan(entry: dict[str, Any]) -> Plan:
    flow = resolve_name(entry["entrypoint"])
    return Plan(
        name=entry["name"],
        flow=flow,
        entrypoint=entry["entrypoint"],
        schema=flow.parameters.model_dump_for_openapi(),
        pool=entry["work_pool"]["name"],
        description=flow.description,
        parameters=entry.get("parameters", {}),
        job_variables=entry["work_pool"]["job_variables"],
        triggers=entry.get("triggers", []),
    )


def project_plans(general: dict[str, Plan], project: Project) -> dict[str, Plan]:
    """They have no triggers: `train`'s serves every project, so a dataset is trained on once."""
    return {
        kind: replace(
            general[kind],
            name=f"{kind}-{project.name}",
            description=description.format(project.name),
            parameters=general[kind].parameters | {"project": project.name, "store": project.store.url},
            triggers=[],
            one_at_a_time=kind == "watch",  # ticks that fall during a long crawl are skipped, not piled up
        )
        for kind, description in PROJECT_DESCRIPTIONS.items()
    }
