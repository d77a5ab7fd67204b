"""Putting deployments, schedules and automations on a Prefect server, around what its user has set."""
