"""Starting MinIO, a Prefect server, two workers and any served model on loopback, with their data in one folder."""

import json
import logging
import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from picmill.core import host
from picmill.core.errors import UserError
from picmill.services import discovery
from picmill.services.discovery import ADDRESSES, BUCKET, FOLDER, LOCK, PASSWORDS, WORKERS_VARIABLE, write_private
from picmill.services.minio import client_settings, minio_command, minio_settings
from picmill.services.processes import Service, require_free
from picmill.services.standby import wait_for_standby
from picmill.stack.settings import NO_TELEMETRY, server_settings
from picmill.store.neighbours import copy_command
from picmill.store.opening import DEFAULT_FOLDER, open_store, store_address
from picmill.store.project import Project, projects_in

log = logging.getLogger(__name__)

USER = "picmill"
POOLS = ("cpu", "gpu")
PREFECT = [sys.executable, "-m", "prefect"]


class Stack:
    def __init__(self, folder: Path, store: str | None, port: int, s3_port: int) -> None:
        self.folder = folder
        self.port = port
        self.s3_port = s3_port
        self.services: list[Service] = []
        self.ui = f"http://127.0.0.1:{port}"
        self.serving: str | None = None  # the served model's address
        self.passwords = folder / PASSWORDS
        if not self.passwords.exists():
            keys = {"s3_user": USER, "s3_password": secrets.token_hex(16), "prefect": f"{USER}:{secrets.token_hex(16)}"}
            write_private(self.passwords, keys)
        self._passwords = json.loads(self.passwords.read_text())
        self._s3 = self._passwords["s3_user"], self._passwords["s3_password"], s3_port
        self.store = store_address(store or f"s3://{BUCKET}")
        self.own_store = discovery.in_bucket(self.store)
        addresses = {
            "PICMILL_STORE": self.store,
            "PREFECT_API_URL": f"{self.ui}/api",
            "PREFECT_API_AUTH_STRING": self._passwords["prefect"],
        }
        # What a client of the stack needs.
        self.variables = (client_settings(*self._s3) if self.own_store else {}) | addresses
        self.s3 = self.variables.get("AWS_ENDPOINT_URL")
        # The launcher and the workers keep the user's AWS_* variables, for sources and other stores.
        self.environment = addresses | {WORKERS_VARIABLE: str(folder / ADDRESSES)}

    def _start(self, name: str, command: list[str], settings: dict[str, str]) -> Service:
        foreign = ("PREFECT_", "MINIO_")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        self.services.append(Service(name, command, inherited | NO_TELEMETRY | settings, self.folder))
        return self.services[-1]

    def start_servers(self) -> None:
        settings = server_settings(str(self.folder / "prefect"), self._passwords["prefect"], self.ui) | {
            "PREFECT_API_URL": self.variables["PREFECT_API_URL"],
            "PREFECT_SERVER_CSRF_PROTECTION_ENABLED": "true",
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            # Otherwise a request that the database refuses leaves no trace.
            "PREFECT_SERVER_LOG_RETRYABLE_ERRORS": "true",
            # Leases held in memory would end concurrency-limited runs after a restart.
            "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        }
        start = [sys.executable, "-m", "picmill.stack.prefect_server", str(self.port)]
        server = self._start("prefect", start, settings)
        if self.own_store:
            minio = self._start("minio", minio_command(self.folder / "minio", self.s3_port), minio_settings(*self._s3))
            minio.wait_for(self.s3_port)
        server.wait_for(self.port)
        write_private(self.folder / ADDRESSES, self.variables)

    def start_workers(self) -> None:
        settings = self.environment | {
            "PREFECT_HOME": str(self.folder / "workers"),
            "PREFECT_WORKER_QUERY_SECONDS": "3",
        }
        for pool in POOLS:
            limit = ["--limit", "1"] if pool == "gpu" else []  # one training fills a GPU
            command = [*PREFECT, "worker", "start", "--pool", pool, "--type", "process", "--name", f"{pool}-worker"]
            self._start(f"{pool}-worker", [*command, *limit, "--install-policy", "never"], settings)

    def start_serving(self, name: str, port: int) -> None:
        command = [sys.executable, "-m", "picmill", "serve", name, "--port", str(port), "--wait"]
        self._start("serve", command, self.environment).wait_for(port)
        self.serving = f"http://127.0.0.1:{port}"

    def left_behind(self) -> Iterator[tuple[str, str]]:
        """The projects in .picmill that its bucket lacks, or of which it has only the recipe, and how to copy each."""
        for local in projects_in(open_store(DEFAULT_FOLDER)) if self.own_store else ():
            there = Project(open_store(self.store), local.name)
            if not there.exists() or (local.state().datasets and not there.state().datasets):
                yield local.name, copy_command(local.name, DEFAULT_FOLDER, self.store)

    def watch(self) -> None:
        while True:
            time.sleep(1)
            for service in self.services:
                service.revive()

    def stop(self) -> None:
        """Workers first, so that they can tell the server."""
        (self.folder / ADDRESSES).unlink(missing_ok=True)
        workers = [service for service in self.services if service.name.endswith("worker")]
        for group in (workers, self.services):
            for service in group:
                service.ask_to_stop()
            for service in group:
                with suppress(KeyboardInterrupt):  # its keeper goes on stopping it
                    service.stop()


@contextmanager
def launched(store: str | None, port: int, s3_port: int) -> Iterator[Stack]:
    """The servers, running, with this process as their client. The caller deploys, then starts the workers."""
    log.info("Starting the stack.")
    folder = Path.cwd() / FOLDER
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    with ExitStack() as cleanup:
        try:
            cleanup.enter_context(FileLock(folder / LOCK, timeout=1))
        except Timeout:
            raise UserError(f"A stack is already running in {folder.parent}. Stop it with Ctrl-C first.") from None
        (folder / ADDRESSES).unlink(missing_ok=True)
        wait_for_standby(folder)
        store = store or os.environ.get("PICMILL_STORE") or discovery.remembered_store(folder)
        stack = Stack(folder, store, port, s3_port)
        require_free(port, "the Prefect server", "--port")
        if stack.own_store:
            require_free(s3_port, "MinIO", "--s3-port")
        cleanup.callback(stack.stop)
        stack.start_servers()
        cleanup.enter_context(host.variables(stack.environment))
        if stack.own_store:
            from picmill.store.s3 import S3Store

            S3Store(f"s3://{BUCKET}").create_bucket()
        discovery.remember_store(folder, stack.store)
        yield stack
