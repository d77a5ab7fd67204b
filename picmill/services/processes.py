"""The stack's processes: started, restarted when they die, and never left behind.

Run as a module, this is the keeper that stands between the launcher and one service.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from picmill.core.errors import RunError, UserError

log = logging.getLogger(__name__)

START_SECONDS = 180
STOP_SECONDS = 4  # Prefect's workers have been seen to ignore SIGTERM


def require_free(port: int, what: str, option: str) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise UserError(
            f"Port {port}, for {what}, is busy. Stop what uses it, or choose another with {option}."
        ) from None


class Service:
    def __init__(self, name: str, command: list[str], environment: dict[str, str], folder: Path) -> None:
        self.name = name
        self.log = folder / "logs" / f"{name}.log"
        self._command = [sys.executable, "-m", __name__, *command]
        self._environment = environment
        self._folder = folder
        self._keeper = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        self.log.parent.mkdir(exist_ok=True)
        with self.log.open("ab") as output:
            return subprocess.Popen(
                self._command,
                env=self._environment,
                cwd=self._folder,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def wait_for(self, port: int) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self._keeper.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
                return
            time.sleep(0.1)
        raise RunError(f"The stack's {self.name} did not start. Its log is {self.log}.")

    def revive(self) -> None:
        if self._keeper.poll() is not None:
            log.warning("The stack's %s stopped, and is being restarted. Its log is %s.", self.name, self.log)
            self._keeper.communicate()
            self._keeper = self._start()

    def ask_to_stop(self) -> None:
        if self._keeper.stdin:
            self._keeper.stdin.close()

    def stop(self) -> None:
        self.ask_to_stop()
        self._keeper.wait()


def _keep(command: list[str]) -> None:
    """Run the service until it ends or standard input does, as when the launcher is killed; then end all it started."""
    service = psutil.Popen(command, stdin=subprocess.DEVNULL)
    launcher_gone = threading.Thread(target=os.read, args=(0, 1), daemon=True)
    launcher_gone.start()
    family: set[psutil.Process] = set()
    while launcher_gone.is_alive() and service.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = {process for process in family if process.is_running()} | set(service.children(recursive=True))
        launcher_gone.join(1)
    with suppress(psutil.NoSuchProcess):
        service.terminate()
    for process in psutil.wait_procs([service, *family], timeout=STOP_SECONDS)[1]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _keep(sys.argv[1:])
