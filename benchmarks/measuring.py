"""Timing whole commands, and writing the table of results."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil

PICMILL = Path(sys.executable).with_name("picmill")
SAMPLE_SECONDS = 0.5
HEADER = (
    "| Job | Against | Theirs, s | picmill, s | Ratio | Target | Quality: theirs; ours | Peak MB: theirs; ours |\n"
    "|---|---|--:|--:|--:|--:|---|---|"
)
# The caller's own store, server and keys must not be reached; no peer may phone home.
FOREIGN = ("PICMILL_STORE", "PICMILL_TOKEN", "PREFECT_", "AWS_")
QUIET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "disabled",
}

Command = Sequence[object]


class Failed(Exception):
    """A job could not be measured. The others still run."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: str
    reused: bool = False

    @property
    def result(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
    return inherited | QUIET | dict(extra or {})


def timed(command: Command, folder: Path, extra: Mapping[str, str] | None = None, worker: int | None = None) -> Timing:
    """Run a command in `folder`. Memory is that of its process tree, or of `worker`'s if that does the work."""
    words, samples, ended = [str(word) for word in command], [0], threading.Event()

    def sample(root: int) -> None:
        while not ended.wait(SAMPLE_SECONDS):
            samples.append(_tree_bytes(root))

    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(words, cwd=folder, env=environment(extra), stdout=output, stderr=errors)
        threading.Thread(target=sample, args=(worker or process.pid,), daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        ended.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise Failed(f"{' '.join(words)} exited {process.returncode}:\n{(output.read() + errors.read())[-3000:]}")
        # The kernel's mark for the largest single process catches a peak between two samples.
        largest = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Timing(seconds, max(*samples, largest) / 1e6, output.read())


def _tree_bytes(root: int) -> int:
    """Proportional set size where there is one, so that pages shared by forked workers count once."""
    total = 0
    with suppress(psutil.Error):
        for process in (psutil.Process(root), *psutil.Process(root).children(recursive=True)):
            with suppress(psutil.Error):
                memory = process.memory_full_info()
                total += getattr(memory, "pss", memory.rss)
    return total


@contextmanager
def background(command: Command, folder: Path) -> Iterator[tuple[int, Any]]:
    """A server that prints one line of JSON when it is ready: its process id, and that line."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, cwd=folder, env=environment(), stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (line := process.stdout.readline()):
                raise Failed(f"{' '.join(words)} did not start.")
            yield process.pid, json.loads(line)
        finally:
            process.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def save(timing: Timing, file: Path) -> None:
    file.write_text(json.dumps(asdict(timing) | {"reused": True}))


def load(file: Path) -> Timing:
    return Timing(**json.loads(file.read_text()))


class Table:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._header = ""

    def say(self, text: str) -> None:
        print(text, flush=True)
        with self._file.open("a") as results:
            print(text, file=results)

    def row(self, header: str, *cells: object) -> None:
        if header != self._header:
            self._header = header
            self.say(f"\n{header}")
        self.say(f"| {' | '.join(map(str, cells))} |")

    def versus(self, job: str, against: str, theirs: Timing, ours: Timing, target: int | None, quality: str) -> None:
        self.row(
            HEADER,
            job,
            against + (" (an earlier run)" if theirs.reused else ""),
            f"{theirs.seconds:.2f}",
            f"{ours.seconds:.2f}",
            f"{theirs.seconds / ours.seconds:.1f}x",
            f"{target}x" if target else "",
            quality,
            f"{theirs.megabytes:,.0f}; {ours.megabytes:,.0f}",
        )
