"""How time, memory, S3 requests and Prefect tasks grow with the number of pictures, against `picmill up`."""

import re
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import requests

from benchmarks import photos
from benchmarks.bench import Bench
from benchmarks.stack import Stack, running_stack
from benchmarks.training import warm_up

HEADER = (
    "| Command | Pictures | Seconds | Times the first size | Peak MB | S3 requests | Prefect tasks | Outcome |\n"
    "|---|--:|--:|--:|--:|--:|--:|---|"
)
REQUEST_LINE = re.compile(rb"(GET|PUT|POST|HEAD|DELETE) /\S* HTTP/1\.1\r\n")


@contextmanager
def _counting_relay(target: str) -> Iterator[tuple[str, list[bytes]]]:
    """An address that passes bytes to `target`, and a list that gains the method of each request."""
    seen: list[bytes] = []

    def pump(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                # boto3 waits for each answer, so a request always starts a read.
                if line := REQUEST_LINE.match(data):
                    seen.append(line[1])
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def relay(client: socket.socket, *_: object) -> None:
        with socket.create_connection(("127.0.0.1", urlsplit(target).port)) as upstream:
            threading.Thread(target=pump, args=(client, upstream), daemon=True).start()
            pump(upstream, client)

    class Relay(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

    with Relay(("127.0.0.1", 0), relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", seen
        finally:
            server.shutdown()


def _task_runs(stack: Stack) -> int:
    """Asked until the answer stands still, since the server records tasks in batches."""
    api, client = stack.variables["PREFECT_API_URL"], "bench"
    with requests.Session() as session:
        session.auth = tuple(stack.variables["PREFECT_API_AUTH_STRING"].split(":"))
        token = session.get(f"{api}/csrf-token", params={"client": client}).json()["token"]
        session.headers.update({"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": client})
        counts = [-1]
        while (count := session.post(f"{api}/task_runs/count", json={}).json()) != counts[-1]:
            counts.append(count)
            time.sleep(2)
    return count


def scale(bench: Bench, train: bool = False) -> None:
    sizes = [bench.limit, 2 * bench.limit] if bench.limit else bench.sizes
    folders = {size: photos.textured(size) for size in sizes}
    first: dict[str, float] = {}
    with running_stack(bench) as stack, _counting_relay(stack.variables["AWS_ENDPOINT_URL"]) as (relay, seen):
        variables, tasks = stack.variables | {"AWS_ENDPOINT_URL": relay}, _task_runs(stack)
        for size, folder in folders.items():
            name = f"scale{size}"
            commands = {
                "build": ["build", folder, "--name", name],
                "build, nothing new": ["build", folder, "--name", name],
                "items": ["items", name],
                "status": ["status", name],
                "export dataset": ["export", "dataset", name, "exported"],
                "verify": ["verify", name],
            }
            if train:
                commands["run --preset fast"] = ["run", folder, "--name", name, "--preset", "fast"]
                commands["report"] = ["report", name]
            for title, words in commands.items():
                seen.clear()
                timing = bench.picmill(*words, extra=variables)
                before, tasks = tasks, _task_runs(stack) if words[0] in ("build", "run") else tasks
                dataset = timing.result["dataset"] if title == "build" else None
                bench.table.row(
                    HEADER,
                    f"`{title}`",
                    f"{size:,}",
                    f"{timing.seconds:.1f}",
                    f"{timing.seconds / first.setdefault(title, timing.seconds):.1f}x",
                    f"{timing.megabytes:,.0f}",
                    f"{len(seen):,}",
                    tasks - before,
                    f"kept {dataset['kept']:,}; {size // photos.COPY_EVERY:,} copies were made" if dataset else "",
                )


def scale_report(bench: Bench) -> None:
    warm_up(bench, "fast")
    scale(bench, train=True)
