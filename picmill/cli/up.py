"""`picmill up`: the local stack, from start to Ctrl-C."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from picmill.api.deploying import deploy
from picmill.api.projects import read_target
from picmill.services.discovery import BUCKET, FOLDER, PASSWORDS, remember_store, remembered_store
from picmill.stack.launcher import launched
from picmill.store.neighbours import copy_command
from picmill.store.opening import DEFAULT_FOLDER, open_store, store_address
from picmill.store.project import Project, projects_in

log = logging.getLogger(__name__)


def serve(
    recipe: str | None, store: str | None, port: int, s3_port: int, ready: Callable[[dict[str, Any], list[str]], None]
) -> None:
    if recipe:
        read_target(recipe)  # a mistake in it should not wait for the servers
    store = store or os.environ.get("PICMILL_STORE") or remembered_store(Path.cwd() / FOLDER)
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    log.info("Starting the stack.")
    with suppress(KeyboardInterrupt), launched(store and store_address(store), port, s3_port) as stack:
        os.environ.update(stack.environment)
        if stack.own_store:
            from picmill.store.s3 import S3Store

            S3Store(f"s3://{BUCKET}").create_bucket()
        store = stack.variables["PICMILL_STORE"]
        remember_store(stack.folder, store)
        deployments = deploy(recipe, store)
        left_behind = _left_behind(store) if stack.own_store else []
        stack.start_workers()
        s3, passwords = stack.variables.get("AWS_ENDPOINT_URL"), stack.folder / PASSWORDS
        lines = [
            f"Prefect UI   {stack.ui}",
            f"Store        {store}" + (f", in MinIO at {s3}" if s3 else ""),
            f'Passwords    {passwords} (sign in with the whole value of "prefect")',
            f"Deployments  {', '.join(deployments)}",
            "",
            "picmill commands run in this folder now use the stack. Ctrl-C stops it; its data stays usable.",
            *(f"To bring {name} along: {copy_command(name, DEFAULT_FOLDER, store)}" for name in left_behind),
        ]
        ready(
            {"ui": stack.ui, "store": store, "s3": s3, "passwords": str(passwords), "deployments": deployments}, lines
        )
        sys.stdout.flush()
        stack.watch()


def _left_behind(store: str) -> list[str]:
    """The projects in .picmill that the stack lacks, or of which it has only the recipe."""

    def lacking(local: Project) -> bool:
        there = Project(open_store(store), local.name)
        return not there.exists() or bool(local.state().datasets and not there.state().datasets)

    return [project.name for project in projects_in(open_store(DEFAULT_FOLDER)) if lacking(project)]
