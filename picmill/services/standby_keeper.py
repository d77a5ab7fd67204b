"""The process that keeps a stopped stack's MinIO. It runs in the stack's folder, with a port and MinIO's command."""

import json
import os
import sys
import time
from pathlib import Path

import psutil

from picmill.services.discovery import DATA, LOCK, PASSWORDS, write_private
from picmill.services.flocks import is_held, try_lock
from picmill.services.minio import client_settings, minio_settings
from picmill.services.processes import Service
from picmill.services.standby import KEYS, POLL_SECONDS, SERVING, STOP_SECONDS, USERS


def keep(folder: Path, port: int, command: list[str]) -> None:
    # Once taken, the users' lock is kept until MinIO is gone, so that a new command waits and then starts another.
    with (folder / USERS).open("a") as users, (folder / SERVING).open("a") as serving:
        if not try_lock(serving) or is_held(folder / LOCK):
            return
        (folder / KEYS).unlink(missing_ok=True)
        _outwait_earlier_minio(folder)
        passwords = json.loads((folder / PASSWORDS).read_text())
        keys = passwords["s3_user"], passwords["s3_password"], port
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("MINIO_")}
        minio = Service("minio", command, inherited | minio_settings(*keys), folder)
        try:
            minio.wait_for(port)
            write_private(folder / KEYS, client_settings(*keys))
            while (folder / KEYS).exists() and not is_held(folder / LOCK) and not try_lock(users):
                minio.revive()
                time.sleep(POLL_SECONDS)
        finally:
            (folder / KEYS).unlink(missing_ok=True)
            minio.stop()


def _outwait_earlier_minio(folder: Path) -> None:
    """That of a killed `up` outlives the stack's lock by a moment."""
    lingering = [
        process
        for process in psutil.process_iter(["name", "cmdline"])
        if process.info["name"] == "minio" and str(folder / DATA) in (process.info["cmdline"] or ())
    ]
    if psutil.wait_procs(lingering, STOP_SECONDS)[1]:
        sys.exit(f"Another MinIO, process {lingering[0].pid}, uses {folder / DATA}. Stop it first.")


if __name__ == "__main__":
    keep(Path.cwd(), int(sys.argv[1]), sys.argv[2:])
