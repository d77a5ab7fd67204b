"""The order of registering: the general deployments with the automations, then each project's."""

import logging

from prefect.client.orchestration import SyncPrefectClient

from picmill.stack.registering import automations, deployments, schedules
from picmill.stack.registering.notes import read_note
from picmill.stack.registering.plans import general_plans, project_plans
from picmill.store.project import Project

log = logging.getLogger(__name__)


class Registration:
    """Each step returns the names that it registered."""

    def __init__(self, client: SyncPrefectClient) -> None:
        self.client = client
        self.plans = general_plans()

    def general(self) -> list[str]:
        found = deployments.find(self.client, self.plans.values())
        for plan in self.plans.values():
            deployment = found.get(plan.name) or deployments.create(self.client, plan)
            note = deployments.last_note(deployment, plan)
            wanted = [automations.trigger_automation(entry, deployment.id) for entry in plan.triggers]
            if plan.name == "train":  # the crash automation belongs to no deployment, so it is noted with the other
                wanted.append(automations.crash_automation())
            for automation in wanted:
                if automation.name not in note.automations:
                    automations.ensure(self.client, automation)
                    note.automations.append(automation.name)
            deployments.update(self.client, deployment, plan, note)
        return list(self.plans)

    def project(self, project: Project, cron: str | None, earlier_cron: str | None) -> list[str]:
        """`cron` is the schedule of the project's recipe if that was given now, and `earlier_cron` the stored one's."""
        plans = project_plans(self.plans, project)
        found = deployments.find(self.client, plans.values())
        notes = [deployments.last_note(found[plan.name], plan) for plan in plans.values() if plan.name in found]
        if others := ", ".join(sorted({note.parameters["store"] for note in notes} - {project.store.url})):
            if not cron:
                remedy = "To move them to this store, give its recipe to `up` or `deploy`."
                log.warning("The deployments of %s stay with its namesake in %s. %s", project.name, others, remedy)
                return []
            log.info("The deployments of %s move from %s to %s.", project.name, others, project.store.url)
        for kind, plan in plans.items():
            deployment = found.get(plan.name) or deployments.create(self.client, plan)
            note = deployments.last_note(deployment, plan)
            if kind == "watch" and not read_note(deployment):
                note = schedules.adopt(deployment, note, earlier_cron)
            if kind == "watch" and cron:
                note = schedules.follow(self.client, deployment, note, cron)
            deployments.update(self.client, deployment, plan, note)
        return [plan.name for plan in plans.values()]
