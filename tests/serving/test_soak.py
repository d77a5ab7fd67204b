"""Good clients, bad uploads and two promotions at once. PICMILL_TEST_SERVE_SECONDS says for how long."""

import itertools
import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import httpx
import pytest

import picmill
from picmill.serving import limits
from tests.product import wait_until
from tests.serving.running import MARKUP, Server, jpeg, serving, status_on

SECONDS = float(os.environ.get("PICMILL_TEST_SERVE_SECONDS", 4))
CLIENTS = 8
MOST_GROWTH_MB = 30


def good(server, stop):
    counts, pictures = Counter(), [(jpeg("red", 1), MARKUP), (jpeg("blue", 1), "blue")]
    with httpx.Client(timeout=60) as client:
        mine = Server(server.url, client)
        for (picture, label), as_form in itertools.cycle(itertools.product(pictures, (False, True))):
            response = mine.predict(files={"file": picture}) if as_form else mine.predict(picture)
            assert (response.status_code, response.json().get("label")) == (200, label), response.text
            counts[response.headers["Picmill-Model"]] += 1
            if stop.is_set():
                break
    return counts


def bad(server, stop, turn):
    counts, picture, stalled = Counter(), jpeg(), []

    def nonsense():
        client = server.connect()
        client.sendall(picture[:500] + b"\r\n\r\n")
        return status_on(client)

    def stall():
        stalled.append(server.begin(100_000, bytes(50_000)))
        if len(stalled) > 50:
            stalled.pop(0).close()

    with httpx.Client(timeout=60) as client:
        mine, form = Server(server.url, client), {"Content-Type": "multipart/form-data; boundary=x"}
        kinds = {
            "no picture": (422, lambda: mine.predict(os.urandom(100_000).rjust(100_008)).status_code),
            "cut short": (422, lambda: mine.predict(picture[:900]).status_code),
            "empty": (400, lambda: mine.predict(b"").status_code),
            "two files": (400, lambda: mine.predict(files={"a": picture, "b": picture}).status_code),
            "damaged form": (400, lambda: mine.predict(b"--x\r\n\r\n" + picture, headers=form).status_code),
            "another site": (403, lambda: mine.predict(picture, headers={"Origin": "http://other.test"}).status_code),
            "too long": (413, lambda: status_on(server.begin(limits.BODY_BYTES + 1))),
            "too long, in chunks": (413, lambda: mine.predict(itertools.repeat(bytes(1 << 20), 66)).status_code),
            "not HTTP": (400, nonsense),
            "abandoned": (None, lambda: server.begin(len(picture), picture[:500]).close()),
            "left unanswered": (None, lambda: server.begin(len(picture), picture).close()),
            "stalled": (None, stall),
        }
        while not (counts and stop.wait(0.5)):
            with turn:
                for kind, (status, send) in kinds.items():
                    assert send() == status, kind
                    counts[kind] += 1
    for each in stalled:
        each.close()
    return counts


def megabytes(server, seconds):
    """Resident memory throughout so many seconds."""
    samples, end = [], time.monotonic() + seconds
    while time.monotonic() < end or len(samples) < 3:
        samples.append(server.process.memory_info().rss / 1e6)
        time.sleep(0.1)
    return samples


@pytest.mark.timeout(SECONDS + 300)
def test_no_good_request_fails_and_memory_is_flat(trained, store):
    stop, turn, phases, resting = threading.Event(), threading.Lock(), [], []
    with serving("photos", "--store", store) as server, ThreadPoolExecutor(CLIENTS + 1) as threads:
        clients = [threads.submit(good, server, stop) for _ in range(CLIENTS)]
        trouble = threads.submit(bad, server, stop, turn)
        try:
            for version in (trained.second, trained.first, trained.second):
                if phases:
                    picmill.promote("photos", version, store=store)
                server.takes_up(version)
                wait_until(lambda: server.health()["unfamiliar"]["overall"]["pictures"] >= 50)
                phases.append(megabytes(server, SECONDS / 3))
                with turn:  # an upload that is on its way to the limit is no leak
                    resting.append(min(megabytes(server, 0)))
        finally:
            stop.set()
        answered = sum((client.result() for client in clients), Counter())
        print(f"\nGood requests, none failed: {answered.total():,}, by model {dict(answered)}")
        print(f"Bad requests: {trouble.result().total():,}, {dict(trouble.result())}")
        for title, samples, rest in zip(("At first", "After one promotion", "After two"), phases, resting, strict=True):
            print(f"{title}: median {median(samples):.0f} MB, most {max(samples):.0f}, at the end {rest:.0f}")
        assert set(answered) == {trained.first, trained.second}
        assert resting[-1] - resting[0] < MOST_GROWTH_MB
        wait_until(lambda: len(server.folders()) == 1 and server.health()["waiting"] == 0)
        assert "Warning" not in server.log()
