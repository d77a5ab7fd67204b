"""The one schedule of a watch that comes from its recipe. It is written only when the recipe's line changes."""

import logging

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import DeploymentSchedule
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule

from picmill.stack.registering.notes import Note

log = logging.getLogger(__name__)

SLUG = "recipe"


def adopt(watch: DeploymentResponse, note: Note, cron: str | None) -> Note:
    """An older picmill wrote `cron` as the only schedule, with no slug. If it has been edited, it is the oldest."""
    unnamed = sorted((each for each in watch.schedules if not each.slug), key=lambda each: str(each.created))
    made = next(iter([each for each in unnamed if _is(each, cron)] or unnamed), None)
    return note.model_copy(update={"cron": cron, "schedule": made and made.id})


def follow(client: SyncPrefectClient, watch: DeploymentResponse, note: Note, cron: str) -> Note:
    made = _made(watch, note, cron)
    if cron == note.cron:
        if not any(_is(each, cron) for each in watch.schedules):
            log.info("%s keeps the schedules set in Prefect, in place of the recipe's '%s'.", watch.name, cron)
        return note
    schedule = CronSchedule(cron=cron, timezone="UTC")
    if not made:
        entry = DeploymentScheduleCreate(schedule=schedule, slug=SLUG)
        (made,) = client.create_deployment_schedules(watch.id, [entry])
        if note.cron:
            log.info("%s: the recipe's new schedule '%s' replaces the deleted '%s'.", watch.name, cron, note.cron)
    elif not _is(made, cron):
        client.update_deployment_schedule(watch.id, made.id, schedule=schedule)
        paused = "" if made.active and not watch.paused else " It stays paused."
        log.info("%s: the recipe's new schedule '%s' replaces %s.%s", watch.name, cron, _worded(made), paused)
    return note.model_copy(update={"cron": cron, "schedule": made.id})


def _made(watch: DeploymentResponse, note: Note, cron: str) -> DeploymentSchedule | None:
    """The user can change a slug, and a client that rewrites the whole deployment changes the ids."""
    found = (
        [each for each in watch.schedules if each.id == note.schedule]
        or [each for each in watch.schedules if each.slug == SLUG]
        or [each for each in watch.schedules if _is(each, note.cron or cron) and not each.parameters]
    )
    return found[0] if found else None


def _is(entry: DeploymentSchedule, cron: str | None) -> bool:
    schedule = entry.schedule
    return isinstance(schedule, CronSchedule) and schedule.cron == cron and schedule.timezone in (None, "UTC")


def _worded(entry: DeploymentSchedule) -> str:
    schedule = entry.schedule
    if isinstance(schedule, CronSchedule):
        return f"'{schedule.cron}'" + ("" if _is(entry, schedule.cron) else f" in {schedule.timezone}")
    if isinstance(schedule, IntervalSchedule):
        return f"the interval of {schedule.interval}"
    return f"'{getattr(schedule, 'rrule', schedule)}'"
