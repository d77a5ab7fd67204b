"""picmill's automations. Each is made once, and from then on is the user's to edit, switch off or delete."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState, RunDeployment
from prefect.events.schemas.automations import Automation, AutomationCore, EventTrigger, Posture
from prefect.events.schemas.deployment_triggers import DeploymentEventTrigger
from prefect.exceptions import ObjectNotFound

SILENCE = timedelta(seconds=90)  # three of the heartbeats that prefect.yaml asks for
CRASH_AUTOMATION = "picmill marks silent runs as crashed"


def crash_automation() -> AutomationCore:
    """Without this, a run whose worker died stays Running for good. Only runs of picmill's flows are watched."""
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
    return AutomationCore(name=CRASH_AUTOMATION, trigger=trigger, actions=[crash])


def trigger_automation(entry: dict[str, Any], deployment: UUID) -> AutomationCore:
    """Owned by the deployment, as `prefect deploy` makes it, so that command replaces it and adds no second one."""
    trigger = DeploymentEventTrigger.model_validate(entry)
    trigger.set_deployment_id(deployment)
    return trigger.as_automation()


def ensure(client: SyncPrefectClient, wanted: AutomationCore) -> None:
    """Create it, unless the server has it under any name."""
    for present in _automations(client):
        if present.name == wanted.name or _same_events(present, wanted):
            if _reconnect(client, present, wanted):
                return
            if present.name == wanted.name or _purposes(wanted) <= _purposes(present):
                return
    client.create_automation(wanted)
    # Names are not unique, and another `deploy` may have come at the same moment. Both keep the same one.
    for twin in sorted(each.id for each in client.read_automations_by_name(wanted.name))[1:]:
        client.delete_automation(twin)


def _automations(client: SyncPrefectClient) -> list[Automation]:
    found: list[Automation] = []
    while page := client.read_automations(offset=len(found)):
        found += page
    return found


def _same_events(one: AutomationCore, other: AutomationCore) -> bool:
    fields = ("expect", "after", "match_related")
    return all(getattr(one.trigger, field, None) == getattr(other.trigger, field, None) for field in fields)


def _purposes(automation: AutomationCore) -> set[tuple[str, UUID | None]]:
    return {(action.type, getattr(action, "deployment_id", None)) for action in automation.actions}


def _reconnect(client: SyncPrefectClient, present: Automation, wanted: AutomationCore) -> bool:
    """A deleted deployment leaves its automation behind, and comes back with another id.

    The automation is made anew with the user's edits, since an update cannot change its owner.
    """
    (action,) = wanted.actions
    runs = [each for each in present.actions if isinstance(each, RunDeployment)]
    stale = [each for each in runs if each.deployment_id and not _exists(client, each.deployment_id)]
    if not stale or not isinstance(action, RunDeployment):
        return False
    stale[0].deployment_id = action.deployment_id
    client.create_automation(AutomationCore(**present.model_dump() | {"owner_resource": wanted.owner_resource}))
    client.delete_automation(present.id)
    return True


def _exists(client: SyncPrefectClient, deployment: UUID) -> bool:
    try:
        client.read_deployment(deployment)
    except ObjectNotFound:
        return False
    return True
