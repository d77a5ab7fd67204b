"""`picmill deploy`: the pools, deployments and automations that a Prefect server needs for a store's projects."""

from contextlib import suppress
from typing import TYPE_CHECKING, cast

from picmill.api.projects import Where, read_target, registered
from picmill.core.errors import PicmillError, RunError, UserError
from picmill.services.discovery import join_stack
from picmill.stack.connection import configured_server
from picmill.stack.launcher import POOLS
from picmill.store.opening import open_store
from picmill.store.project import Project, projects_in

if TYPE_CHECKING:
    from httpx import Response
    from prefect.client.orchestration import SyncPrefectClient


def deploy(recipe: str | None, store: Where) -> list[str]:
    """Returns the deployments' names."""
    store = join_stack(store)
    if not configured_server():
        raise UserError("No Prefect server is configured. Set PREFECT_API_URL, or use `picmill up`.")
    from httpx import HTTPError
    from prefect.client.orchestration import get_client
    from prefect.exceptions import ObjectAlreadyExists, ObjectLimitReached

    from picmill.stack.registering.registration import Registration

    given = read_target(recipe) if recipe else None
    opened = open_store(store)
    # Read before a given recipe takes its project's place: an older picmill kept no other record of the schedule.
    earlier = {project.name: _stored_schedule(project) for project in projects_in(opened)}
    if recipe:
        registered(recipe, store)
    try:
        with get_client(sync_client=True) as client:
            _create_pools(client)
            registration = Registration(client)
            names = registration.general()
            for project in projects_in(opened):
                cron = given.schedule if given and given.name == project.name else None
                names += registration.project(project, cron, earlier.get(project.name))
    except (HTTPError, ObjectAlreadyExists, ObjectLimitReached) as error:
        cause = getattr(error, "http_exc", error)
        raise RunError(f"Prefect did not take the deployments: {' '.join(str(cause).split())[:500]}") from None
    return names


def _stored_schedule(project: Project) -> str | None:
    """One damaged project must not keep the stack from starting."""
    with suppress(PicmillError, ValueError):
        return project.recipe().schedule
    return None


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
