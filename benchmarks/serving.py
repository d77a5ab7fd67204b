"""The cost of one call, and the rate of `picmill serve` beside batch `predict` and beside fastai's learner."""

import json
import selectors
import socket
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from benchmarks import photos, training
from benchmarks.bench import SCRIPTS, Bench
from benchmarks.measuring import PICMILL, Command, Failed, background, timed

CLIENTS = 8
ROUNDS = 3
PICTURES = {"fast": 1500, "balanced": 200}  # several seconds' worth
PEER_PICTURES = 150
LEARNER_PICTURES = 48  # what it has learnt does not change its speed
CALLS = "| One call | Backbone and decoding, ms | `predict`, ms | Ratio | Target |\n|---|--:|--:|--:|--:|"
RATES = (
    f"| `serve`, {CLIENTS} clients | Against | Theirs, a second | `serve`, a second | Ratio | Target |\n"
    "|---|---|--:|--:|--:|--:|"
)
FASTAI = {"shared": "one learner on all cores", "each": "a learner on each core"}


def _project(bench: Bench, preset: str) -> tuple[Path, list[Path]]:
    """The folder whose store holds the project `bench`, and pictures to ask it about."""
    folder = photos.labelled(bench, bench.photos[0])
    return training.picmill_run(bench, folder, preset)[1], photos.shuffled(folder)[: PICTURES[preset]]


def call(bench: Bench) -> None:
    for preset in PICTURES:
        home, files = _project(bench, preset)
        found = timed([sys.executable, SCRIPTS / "picmill_call.py", "bench", *files[:200]], home).result
        bare, whole = 1000 * found["bare"], 1000 * found["whole"]
        bench.table.row(CALLS, f"`{preset}`", f"{bare:.2f}", f"{whole:.2f}", f"{whole / bare:.2f}x", "at most 1.3x")


def serve(bench: Bench) -> None:
    for preset in PICTURES:
        home, files = _project(bench, preset)
        rounds = [(_batch_rate(bench, home, files), _rate(_serve(), home, files)) for _ in range(_rounds(bench))]
        batch, served = map(median, zip(*rounds, strict=True))
        cells = f"{batch:.1f}", f"{served:.1f}", f"{served / batch:.0%}", "80%"
        bench.table.row(RATES, f"`{preset}`, {len(files):,} pictures", "batch `predict`, less its start-up", *cells)


def serve_fastai(bench: Bench) -> None:
    home, files = _project(bench, "fast")
    few = photos.labelled(bench, f"{bench.photos[0].partition(':')[0]}:{LEARNER_PICTURES}")
    learner = training.fastai_learner(bench, few)
    peer = [bench.python("fastai"), SCRIPTS / "fastai_serve.py", learner]
    theirs, way = max((_rate([*peer, way], home, files[:PEER_PICTURES]), way) for way in FASTAI)
    ours = median(_rate(_serve(), home, files[:PEER_PICTURES], times=10) for _ in range(_rounds(bench)))
    cells = f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.1f}x", "5x"
    bench.table.row(RATES, "`fast`", f"fastai's ResNet-18 behind the same server, {FASTAI[way]}", *cells)


def _rounds(bench: Bench) -> int:
    return 1 if bench.limit else ROUNDS


def _serve() -> Command:
    return [PICMILL, "serve", "bench", "--port", 0, "--json"]


def _batch_rate(bench: Bench, home: Path, files: Sequence[Path]) -> float:
    """Start-up is the time for a few pictures, which load the same form of the network."""
    few, all_of_them = files[:CLIENTS], [*files[:CLIENTS], *files]
    short, long = (bench.picmill("predict", "bench", *each, folder=home).seconds for each in (few, all_of_them))
    return len(files) / max(long - short, 1e-3)


def _rate(server: Command, home: Path, files: Sequence[Path], times: int = 1) -> float:
    head = b"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n"
    requests = [head % len(data) + data for data in map(Path.read_bytes, files)]
    with background(server, home) as (_, started):
        port = urlsplit(started["url"]).port
        _seconds(port, requests[:CLIENTS])
        return times * len(requests) / _seconds(port, requests * times)


def _seconds(port: int, requests: Sequence[bytes]) -> float:
    """Each client sends its next request when it has an answer. They share a thread, to leave the server the cores."""
    left, start = iter(requests), time.perf_counter()
    with selectors.DefaultSelector() as clients:
        for _, request in zip(range(CLIENTS), left, strict=False):
            client = socket.create_connection(("127.0.0.1", port))
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.sendall(request)
            clients.register(client, selectors.EVENT_READ, bytearray())
        while clients.get_map():
            for (client, _, _, answer), _ in clients.select():
                answer += (piece := client.recv(65536))
                if piece and not answer.endswith(b"}\n"):
                    continue
                if not answer.startswith(b"HTTP/1.1 200") or "label" not in json.loads(
                    answer.partition(b"\r\n\r\n")[2]
                ):
                    raise Failed(f"The server answered {bytes(answer[:500])!r}.")
                answer.clear()
                if request := next(left, None):
                    client.sendall(request)
                else:
                    clients.unregister(client)
                    client.close()
    return time.perf_counter() - start
