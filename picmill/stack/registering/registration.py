"""The order of registering: the pools, the general deployments with the automations, then each project's."""

import logging
from contextlib import suppress
from typing import Any

from httpx import HTTPError, HTTPStatusError, Response
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists, ObjectLimitReached, ObjectUnsupported
from prefect.workers.process import ProcessWorker

from picmill.core.errors import RunError, UserError
from picmill.recipe.recipe import Recipe
from picmill.stack.launcher import POOLS
from picmill.stack.registering import automations, deployments, schedules
from picmill.stack.registering.notes import read_note
from picmill.stack.registering.plans import Plan, general_plans, project_plans
from picmill.store.project import Project

log = logging.getLogger(__name__)


def register(projects: list[Project], given: Recipe | None, earlier: dict[str, str | None]) -> list[str]:
    """Returns the deployments' names. `earlier` has each project's schedule from before a recipe was `given`."""
    try:
        with get_client(sync_client=True) as client:
            _create_pools(client)
            general = general_plans()
            names = _general(client, general)
            for project in projects:
                cron = given.schedule if given and given.name == project.name else None
                names += _project(client, project_plans(general, project), project, cron, earlier.get(project.name))
            return names
    except (HTTPError, ObjectAlreadyExists, ObjectLimitReached) as error:
        raise RunError(f"Prefect did not take the deployments: {' '.join(str(_cause(error)).split())[:500]}") from None


def _cause(error: Exception) -> Any:
    return getattr(error, "http_exc", error)


def _create_pools(client: SyncPrefectClient) -> None:
    """Through the API, because `prefect work-pool create` makes the server call GitHub."""
    try:
        present = {pool.name for pool in client.read_work_pools()}
        for name in POOLS:
            if name not in present:
                template = ProcessWorker.get_default_base_job_template()
                with suppress(ObjectAlreadyExists):  # another `deploy` came first
                    client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))
    except (ObjectUnsupported, HTTPStatusError) as error:
        raise _pools_refused(_cause(error).response) from None


def _pools_refused(response: Response) -> UserError | RunError:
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


def _general(client: SyncPrefectClient, plans: dict[str, Plan]) -> list[str]:
    found = deployments.find(client, plans.values())
    for plan in plans.values():
        deployment = found.get(plan.name) or deployments.create(client, plan)
        note = deployments.last_note(deployment, plan)
        wanted = [automations.trigger_automation(entry, deployment.id) for entry in plan.triggers]
        if plan.name == "train":  # the crash automation belongs to no deployment, so it is noted with the other
            wanted.append(automations.crash_automation())
        for automation in wanted:
            if automation.name not in note.automations:
                automations.ensure(client, automation)
                note.automations.append(automation.name)
        deployments.update(client, deployment, plan, note)
    return list(plans)


def _project(
    client: SyncPrefectClient, plans: dict[str, Plan], project: Project, cron: str | None, earlier: str | None
) -> list[str]:
    """`cron` is the schedule of the project's recipe if that was given now, and `earlier` the stored one's."""
    found = deployments.find(client, plans.values())
    notes = [deployments.last_note(found[plan.name], plan) for plan in plans.values() if plan.name in found]
    if others := ", ".join(sorted({note.parameters["store"] for note in notes} - {project.store.url})):
        if not cron:
            remedy = "To move them to this store, give its recipe to `up` or `deploy`."
            log.warning("The deployments of %s stay with its namesake in %s. %s", project.name, others, remedy)
            return []
        log.info("The deployments of %s move from %s to %s.", project.name, others, project.store.url)
    for kind, plan in plans.items():
        deployment = found.get(plan.name) or deployments.create(client, plan)
        note = deployments.last_note(deployment, plan)
        if kind == "watch" and not read_note(deployment):
            note = schedules.adopt(deployment, note, earlier)
        if kind == "watch" and cron:
            note = schedules.follow(client, deployment, note, cron)
        deployments.update(client, deployment, plan, note)
    return [plan.name for plan in plans.values()]
