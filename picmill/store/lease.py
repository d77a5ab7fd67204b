"""Leases keep two runs from doing one piece of work at once. A killed holder's lease lapses by itself."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from picmill.errors import RunError
from picmill.store.project import Project

log = logging.getLogger(__name__)

LAPSE_SECONDS = 90  # longer than an outage that the store waits out
RENEW_SECONDS = 15


def _machine() -> str:
    """Where a process id means the same: containers may share a host's name, but not its namespace."""
    return f"{socket.gethostname()}/{psutil.boot_time():.0f}/{Path('/proc/self/ns/pid').resolve().name}"


def _held(lease: dict[str, Any] | None) -> bool:
    if not lease or lease["until"] < time.time():
        return False
    if lease["machine"] != _machine():
        return True
    try:
        return psutil.Process(lease["pid"]).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def held_leases(project: Project) -> list[str]:
    keys = project.store.sizes(f"{project.folder}/leases")
    return [key.rpartition("/")[2].removesuffix(".json") for key in keys if _held(project.store.read_pointer(key))]


@contextmanager
def lease(project: Project, name: str) -> Iterator[None]:
    """Wait for the project's lease `name`, and hold it."""
    key = f"{project.folder}/leases/{name}.json"
    mine = {"holder": uuid.uuid4().hex, "machine": _machine(), "pid": os.getpid()}

    def claim(seconds: float) -> bool:
        def change(found: Any) -> Any:
            taken = _held(found) and found["holder"] != mine["holder"]
            return found if taken else mine | {"until": time.time() + seconds}

        return project.store.update_pointer(key, change)["holder"] == mine["holder"]

    def renew() -> None:
        while not done.wait(RENEW_SECONDS):
            with suppress(RunError):
                claim(LAPSE_SECONDS)

    if not claim(LAPSE_SECONDS):
        log.info("Waiting for another run of %s to finish its step (%s).", project.name, name.partition("-")[0])
        while not claim(LAPSE_SECONDS):
            time.sleep(0.5)
    done = threading.Event()
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        with suppress(RunError):
            claim(-1)


@contextmanager
def working(project: Project, name: str) -> Iterator[None]:
    """A lease for work that `gc` must not run beside. `gc` gives way if it sees one, and is waited for otherwise."""
    with lease(project, name):
        while _held(project.store.read_pointer(f"{project.folder}/leases/gc.json")):
            time.sleep(0.5)
        yield


@contextmanager
def alone(project: Project) -> Iterator[bool]:
    """Keeps new work from starting, and yields whether none is in progress."""
    with lease(project, "gc"):
        yield held_leases(project) == ["gc"]
