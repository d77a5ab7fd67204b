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

from picmill.core.errors import PicmillError
from picmill.store.holding import Hold, holding
from picmill.store.project import Project

log = logging.getLogger(__name__)

LAPSE_SECONDS = 90  # longer than a renewal's wait, an outage that the store waits out, and a last stalled request
RENEW_SECONDS = 10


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
    """Wait for the project's lease `name`, and hold it. Once it is lost, `Project.update` raises."""
    store, key = project.store, f"{project.folder}/leases/{name}.json"
    hold = Hold(store, key, uuid.uuid4().hex)
    mine = {"holder": hold.holder, "machine": _machine(), "pid": os.getpid()}

    def claim(found: Any) -> Any:
        return found if _held(found) else mine | {"until": time.time() + LAPSE_SECONDS}

    def extend(found: Any) -> Any:
        hold.lost = hold.lost or hold.fault(found)
        return found if hold.lost else claim(None)

    def release(found: Any) -> Any:
        return found if hold.fault(found) else found | {"until": 0}

    def renew(until: float) -> None:
        while not hold.lost and not done.wait(RENEW_SECONDS):
            try:
                renewed = store.update_pointer(key, extend)
            except PicmillError as error:
                hold.lost = f"its renewal failed. {error}"
            if not hold.lost and time.time() > until:
                hold.lost = "its renewal came too late"
            if hold.lost:
                log.warning("This run lost its lease on %s, and will not publish: %s", project.name, hold.lost)
            else:
                until = renewed["until"]

    if (stored := store.update_pointer(key, claim))["holder"] != hold.holder:
        log.info("Waiting for another run of %s to finish its step (%s).", project.name, name.partition("-")[0])
        while (stored := store.update_pointer(key, claim))["holder"] != hold.holder:
            time.sleep(0.5)
    done = threading.Event()
    renewer = threading.Thread(target=renew, args=(stored["until"],), daemon=True)
    renewer.start()
    try:
        with holding(hold):
            yield
    finally:
        done.set()
        renewer.join()
        with suppress(PicmillError):
            store.update_pointer(key, release)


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
