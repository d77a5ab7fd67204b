"""A stopped stack's store: one MinIO on its data, shared by the commands that need it and ended by the last of them.

Two MinIOs on one folder would not see each other's conditional writes, so this one gives way to `picmill up`.
"""

import atexit
import fcntl
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from functools import cache
from pathlib import Path
from typing import IO

from picmill.core.errors import RunError
from picmill.services.discovery import ADDRESSES, DATA, LOCK
from picmill.services.flocks import is_held, try_lock
from picmill.services.minio import minio_command

log = logging.getLogger(__name__)

KEYS = "standby.json"
SERVING = "standby.lock"  # held by the keeper for as long as its MinIO lives
USERS = "standby-users.lock"  # shared by the commands, so that a killed one lets go too
POLL_SECONDS = 0.05
START_SECONDS = 240  # longer than `up` waits for its servers
STOP_SECONDS = 20

_starting = threading.Lock()


def keys_file(folder: Path) -> Path:
    """The file with the address and keys of the MinIO on this stack's data, which is started if none runs."""
    keeper: subprocess.Popen[bytes] | None = None
    deadline, told = time.monotonic() + START_SECONDS, False
    with _starting:
        while time.monotonic() < deadline and not (keeper and keeper.poll()):
            if is_held(folder / LOCK):
                if (folder / ADDRESSES).exists():
                    return folder / ADDRESSES
                if not told:
                    log.info("Waiting for `picmill up`, which is starting or stopping.")
                    told = True
            else:
                _join(folder)
                if not is_held(folder / SERVING):
                    keeper = keeper if keeper and keeper.poll() is None else _start_keeper(folder)
                elif (folder / KEYS).exists():
                    return folder / KEYS
            time.sleep(POLL_SECONDS)
    raise RunError(f"MinIO did not start on the stack's data. Its log is {folder / 'logs' / 'minio.log'}.")


def wait_for_standby(folder: Path) -> None:
    """For `up`, once it holds the stack's lock: the keeper sees that, and stops."""
    if not _ends(folder):
        raise RunError(f"Another command's MinIO still uses {folder / DATA}. End that command, then try again.")


def _ends(folder: Path) -> bool:
    deadline = time.monotonic() + STOP_SECONDS
    while is_held(folder / SERVING):
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


def _start_keeper(folder: Path) -> subprocess.Popen[bytes]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (folder / "logs").mkdir(exist_ok=True)
    with (folder / "logs" / "minio.log").open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-m", "picmill.services.standby_keeper", str(port), *minio_command(folder / DATA, port)],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C must not take the store from under the run that is stopping
        )


@cache
def _join(folder: Path) -> None:
    users = (folder / USERS).open("a")
    fcntl.flock(users, fcntl.LOCK_SH)
    atexit.register(_leave, folder, users, os.getpid())


def _leave(folder: Path, users: IO[str], pid: int) -> None:
    """The last command sees MinIO out, so that the folder can be moved as soon as it returns."""
    with users:
        if pid == os.getpid() and try_lock(users):
            (folder / KEYS).unlink(missing_ok=True)
            _ends(folder)
