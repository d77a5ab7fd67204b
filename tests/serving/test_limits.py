"""The limits, made small, around a model that answers when the test lets it."""

import select
import threading
from contextlib import ExitStack, suppress

from picmill.serving import limits
from picmill.serving.current import RECENT, Tally
from tests.product import wait_until
from tests.serving.running import pretending, status_on


def measure(picture):
    return {"label": "a", "size": len(picture)}


def is_closed(client):
    with suppress(ConnectionResetError):
        return client.recv(1) == b""
    return True


def test_requests_beyond_the_queue_are_refused_at_once_and_the_rest_answered(monkeypatch):
    monkeypatch.setattr(limits, "WAITING", 4)
    go = threading.Event()
    with pretending(lambda picture: go.wait(60) and measure(picture)) as server:
        waiting = [server.begin(1, b"x") for _ in range(4)]
        wait_until(lambda: server.health()["waiting"] == 4)
        refused = server.predict(b"x")
        go.set()
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert [status_on(client) for client in waiting] == [200] * 4
        assert server.predict(b"x").status_code == 200


def test_waiting_requests_hold_no_more_memory_than_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "HELD_BYTES", 1000)
    go = threading.Event()
    with pretending(lambda picture: go.wait(60) and measure(picture)) as server:
        first = server.begin(600, bytes(600))
        wait_until(lambda: server.health()["waiting"])
        refused = server.predict(bytes(600))
        go.set()
        assert (refused.status_code, status_on(first)) == (503, 200)
        assert server.predict(bytes(1000)).json()["size"] == 1000


def test_unfinished_uploads_take_no_turn_and_give_up_their_memory(monkeypatch):
    monkeypatch.setattr(limits, "WAITING", 1)
    monkeypatch.setattr(limits, "HELD_BYTES", 1000)
    monkeypatch.setattr(limits, "STALL_SECONDS", 60)
    with pretending(measure) as server:
        older = server.begin(500, bytes(499))
        server.health()  # on a later connection, so the server has that upload by now
        newer = server.begin(500, bytes(499))
        while not select.select([older], [], [], 0.05)[0]:
            assert server.predict(bytes(400)).status_code == 200
        newer.sendall(b"x")
        assert (status_on(older), status_on(newer)) == (503, 200)


def test_stalled_uploads_and_unfinished_headers_are_ended(monkeypatch):
    monkeypatch.setattr(limits, "STALL_SECONDS", 0.1)
    with pretending(measure) as server:
        assert status_on(server.begin(10, b"x")) == 408
        monkeypatch.setattr(limits, "STALL_SECONDS", 100)
        monkeypatch.setattr(limits, "UPLOAD_SECONDS", 0.1)
        assert status_on(server.begin(10, b"x")) == 408
        monkeypatch.setattr(limits, "IDLE_SECONDS", 0.5)
        with server.connect() as client:
            client.sendall(b"POST /pre")
            assert is_closed(client)


def test_silent_connections_make_way_for_a_new_one(monkeypatch):
    monkeypatch.setattr(limits, "CONNECTIONS", 5)
    with pretending(measure) as server, ExitStack() as stack:
        silent = [stack.enter_context(server.connect()) for _ in range(8)]
        assert server.predict(b"x").status_code == 200
        assert all(map(is_closed, silent[:4]))


def test_a_model_that_raises_fails_that_request_alone():
    with pretending(lambda picture: {"label": str(1 / picture[0])}) as server:
        assert [server.predict(picture).status_code for picture in (b"\0", b"\1")] == [500, 200]


def test_the_recent_share_forgets_older_pictures():
    tally = Tally()
    for unfamiliar in [True] * RECENT + [False] * RECENT:
        tally.add(unfamiliar)
    assert (tally.shares().overall.share, tally.shares().recent.share) == (0.5, 0)
