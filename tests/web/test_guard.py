"""The private-address guard, under a urllib3 that has changed and a name that changes its answer."""

import socket

import pytest
import urllib3
from urllib3.connection import HTTPConnection

from picmill.core.reasons import Reason, Unusable
from picmill.web.addresses import Allowed
from picmill.web.transport import NoConnection, Transport
from tests.servers import Site

NAME = "pictures.test"


def no_hook(monkeypatch):
    def connect(self):
        self.sock = socket.create_connection((self.host, self.port), self.timeout)

    monkeypatch.delattr(HTTPConnection, "_new_conn", raising=False)
    monkeypatch.setattr(HTTPConnection, "connect", connect)


def no_pool_classes(monkeypatch):
    usual = {"http": urllib3.HTTPConnectionPool, "https": urllib3.HTTPSConnectionPool}
    ignored = property(lambda self: usual, lambda self, classes: None)
    monkeypatch.setattr(urllib3.PoolManager, "pool_classes_by_scheme", ignored, raising=False)


def no_connection_class(monkeypatch):
    monkeypatch.setattr(urllib3.HTTPConnectionPool, "_new_conn", lambda self: HTTPConnection(self.host, self.port))


def reconnecting(monkeypatch):
    request = HTTPConnection.request

    def afresh(self, *arguments, **options):
        self.close()
        request(self, *arguments, **options)

    monkeypatch.setattr(HTTPConnection, "request", afresh)


@pytest.fixture(params=[no_hook, no_pool_classes, no_connection_class, reconnecting])
def changed_library(request, monkeypatch):
    request.param(monkeypatch)


@pytest.fixture
def answers(monkeypatch):
    """NAME's loopback addresses at each look-up, the last for ever. No other name is looked up."""
    turns, resolve = [], socket.getaddrinfo

    def look_up(host, port, *arguments, **options):
        found = [host] if host != NAME else turns.pop(0) if len(turns) > 1 else turns[0]
        assert all(address.startswith("127.") for address in found)
        return [entry for address in found for entry in resolve(address, port, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return turns


def get(url, *allowed):
    return Transport(Allowed(allowed), 2).exchange(url, {}, 100).body


def named(site):
    return f"http://{NAME}:{site.host.partition(':')[2]}/a"


def test_a_private_server_gets_no_request(changed_library, answers):
    answers.append(["127.0.0.1"])
    with Site({"/a": b"private"}) as site:
        for url in (site.url("/a"), named(site)):
            with pytest.raises(Unusable) as caught:
                get(url)
            assert caught.value.reason is Reason.PRIVATE_ADDRESS
        assert site.log == []
        assert get(named(site), "127.0.0.1") == b"private"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_private_server_is_not_even_connected_to(changed_library, scheme):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(Unusable):
            get(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/a")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_name_cannot_change_its_answer_after_the_check(changed_library, answers):
    answers += [["127.0.0.1"], ["127.0.0.2"]]
    with Site({"/a": b"allowed"}) as site:
        assert get(named(site), "127.0.0.1") == b"allowed"
    assert answers == [["127.0.0.2"]] and site.log[0].headers["Host"] == named(site).split("/")[2]


def test_a_names_permitted_addresses_are_tried_in_turn(answers):
    with Site({"/a": b"allowed"}) as site, socket.socket() as deaf:
        deaf.bind(("127.0.0.2", int(site.host.partition(":")[2])))
        answers.append(["127.0.0.2", "127.0.0.1"])
        with pytest.raises(NoConnection, match="cannot connect: Connection refused"):
            get(named(site), "127.0.0.2")
        assert site.log == []
        assert get(named(site), "127.0.0.0/24") == b"allowed"
