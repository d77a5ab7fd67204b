"""Creating deployments and bringing them up to date, around what the user has set."""

import logging
from collections.abc import Collection
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterName, FlowFilter, FlowFilterName
from prefect.client.schemas.objects import ConcurrencyLimitStrategy, ConcurrencyOptions
from prefect.client.schemas.responses import DeploymentResponse
from prefect.utilities.schema_tools.validation import validate  # noqa: TID251 - the check that the server makes

from picmill.stack.registering.notes import KEY, Note, annotated, read_note
from picmill.stack.registering.plans import Plan

log = logging.getLogger(__name__)

ABSENT: Any = object()
SKIP_NEW_RUNS = ConcurrencyOptions(collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)


def find(client: SyncPrefectClient, plans: Collection[Plan]) -> dict[str, DeploymentResponse]:
    """By name. Another flow's deployment of the same name is someone else's."""
    ours = FlowFilter(name=FlowFilterName(any_=[plan.flow.name for plan in plans]))
    named = DeploymentFilter(name=DeploymentFilterName(any_=[plan.name for plan in plans]))
    flows = {flow.id: flow.name for flow in client.read_flows(flow_filter=ours)}
    wanted = {(plan.flow.name, plan.name) for plan in plans}
    found = client.read_deployments(flow_filter=ours, deployment_filter=named)
    return {each.name: each for each in found if (flows.get(each.flow_id), each.name) in wanted}


def create(client: SyncPrefectClient, plan: Plan) -> DeploymentResponse:
    created = client.create_deployment(
        flow_id=client.create_flow_from_name(plan.flow.name),
        name=plan.name,
        entrypoint=plan.entrypoint,
        pull_steps=[],
        work_pool_name=plan.pool,
        description=plan.description,
        parameters=plan.parameters,
        job_variables=plan.job_variables,
        parameter_openapi_schema=annotated(plan.schema, _note(plan)),
        enforce_parameter_schema=True,
        concurrency_limit=1 if plan.one_at_a_time else None,
        concurrency_options=SKIP_NEW_RUNS if plan.one_at_a_time else None,
    )
    return client.read_deployment(created)


def last_note(deployment: DeploymentResponse, plan: Plan) -> Note:
    """Where there is none, what `prefect deploy` would have made of the plan, for the store that it names."""
    if note := read_note(deployment):
        return note
    parameters = dict(plan.parameters)
    if "store" in parameters and deployment.parameters.get("store"):
        parameters["store"] = deployment.parameters["store"]
    automations = [trigger["name"] for trigger in plan.triggers]
    return _note(plan, description=plan.flow.description, parameters=parameters, automations=automations)


def update(client: SyncPrefectClient, deployment: DeploymentResponse, plan: Plan, last: Note) -> None:
    """Sends only what changes, and nothing if nothing does: each update makes the server drop its scheduled runs."""
    note = _note(plan, cron=last.cron, schedule=last.schedule, automations=last.automations)
    parameters = _merged(last.parameters, deployment.parameters, plan.parameters)
    if (deployment.parameter_openapi_schema or {}) | {KEY: None} != plan.schema | {KEY: None}:
        parameters = _accepted(parameters, plan)
    wanted = {
        "entrypoint": plan.entrypoint,
        "parameter_openapi_schema": annotated(plan.schema, note),
        "parameters": parameters,
        "description": _merged(last.description, deployment.description, plan.description),
        "job_variables": _merged(last.job_variables, deployment.job_variables, plan.job_variables),
        "work_pool_name": deployment.work_pool_name or plan.pool,  # deleting a pool leaves its deployments with none
    }
    if changes := {field: value for field, value in wanted.items() if value != getattr(deployment, field)}:
        client.update_deployment(deployment.id, DeploymentUpdate(**changes))


def _note(plan: Plan, **fields: Any) -> Note:
    planned = {"description": plan.description, "parameters": plan.parameters, "job_variables": plan.job_variables}
    return Note(deployment=plan.name, **planned | fields)


def _merged(last: Any, present: Any, planned: Any) -> Any:
    """The planned value wherever the present one is still what picmill set last."""
    if present == last:
        return planned
    if not all(isinstance(each, dict) for each in (last, present, planned)):
        return present
    values = {key: _merged(*(each.get(key, ABSENT) for each in (last, present, planned))) for key in present | planned}
    return {key: value for key, value in values.items() if value is not ABSENT}


def _accepted(parameters: dict[str, Any], plan: Plan) -> dict[str, Any]:
    """A saved default that an upgraded flow does not take would fail every run."""
    kept = {}
    for name, value in parameters.items():
        if name in plan.schema["properties"] and not validate({name: value}, plan.schema, ignore_required=True):
            kept[name] = value
        else:
            log.warning("%s no longer takes %s=%r, so that saved default was removed.", plan.name, name, value)
    return kept
