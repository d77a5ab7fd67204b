"""What the user is told while a host makes picmill wait."""

import pytest

from picmill.core.reasons import Unusable
from picmill.recipe.crawl import Crawl
from picmill.web import hosts
from picmill.web.client import Client
from picmill.web.hosts import Host
from tests.servers import Site, status


@pytest.mark.parametrize(("seconds", "says"), [(600, "Waiting 600 s"), (601, "left for 601 s")])
def test_retry_after_is_told_with_the_host_and_not_the_address(caplog, seconds, says):
    with Site({"/private.jpg": status(429, {"Retry-After": seconds})}) as site, pytest.raises(Unusable):
        Client(Crawl(delay=0, retries=0), ["127.0.0.1"]).get(site.url("/private.jpg"))
    [message] = caplog.messages
    assert says in message and site.host in message and "private" not in message


def test_pauses_do_not_flood(caplog):
    host = Host(Crawl(), None, "pictures.test")
    for seconds in [2, *[10] * 50, 11, 600, 600, 700, 700, 30]:
        host.pause(seconds)
    assert caplog.messages == [
        "Waiting 10 s for pictures.test, which is turning requests away.",
        "Waiting 600 s for pictures.test, which is turning requests away.",
        "Leaving pictures.test until the next run: it asks to be left for 700 s, over max_wait.",
    ]


def test_a_later_pause_is_told_again(caplog, monkeypatch):
    monkeypatch.setattr(hosts, "QUIET_SECONDS", 0)
    host = Host(Crawl(), None, "pictures.test")
    host.pause(600)
    host.pause(600)
    assert len(caplog.messages) == 2


@pytest.mark.parametrize(("asked", "delay", "told"), [(30, 1, 1), (2, 1, 0), (30, 40, 0)])
def test_a_crawl_delay_is_told_once_if_it_slows_the_crawl(caplog, asked, delay, told):
    host = Host(Crawl(delay=delay), None, "pictures.test")
    host.slow_to(asked)
    host.slow_to(asked)
    assert caplog.messages == ["Leaving 30 s between requests to pictures.test, as its robots.txt asks."] * told
