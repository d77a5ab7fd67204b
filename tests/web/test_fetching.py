import itertools
import threading
import time

import pytest

from picmill.core.input import Input
from picmill.core.reasons import Reason
from picmill.recipe.crawl import Crawl
from picmill.web import fetching
from picmill.web.client import Client
from picmill.web.fetching import fetch_all
from tests import servers
from tests.servers import Site, picture, redirect, served

PICTURE = picture(0)


def start(urls, owns=lambda host: True, **settings):
    client = Client(Crawl(**{"delay": 0} | settings), ["127.0.0.1"], owns)
    return fetch_all(client, [Input(source=url, key=url) for url in urls])


def fetched(urls, **settings):
    results = [result for result in start(urls, **settings) if result]
    assert len({each.key for each, _ in results}) == len(results)
    return {each.source: outcome for each, outcome in results}


def numbered(site, count):
    return [site.url(f"/{n}") for n in range(count)]


@pytest.mark.parametrize("per_host", [1, 4])
def test_a_third_of_requests_fail_and_each_picture_arrives_once(per_host):
    arrivals, pictures = [], [picture(n) for n in range(60)]
    routes = {f"/{n}": servers.flaky(body, n, arrivals) for n, body in enumerate(pictures)}
    with Site(routes | {"/robots.txt": servers.in_turn(servers.status(503), servers.reset, "")}) as site:
        results = fetched(numbered(site, 60), per_host=per_host)
    assert [results[url] for url in numbered(site, 60)] == pictures
    assert sorted(arrivals) == list(range(60)) and len(site.log) > 80


@pytest.mark.parametrize("per_host", [1, 3])
def test_concurrency_holds_at_the_server(per_host):
    inside, peaks = [], []

    def slow(request):
        inside.append(1)
        peaks.append(len(inside))
        time.sleep(0.05)
        inside.pop()
        return PICTURE

    with Site({"/robots.txt": ""}, fallback=slow) as site, Site(fallback=lambda r: redirect(site.url(r.path))) as other:
        fetched(numbered(site, 8) + numbered(other, 4), per_host=per_host)
    assert max(peaks) == per_host


def test_the_delay_holds_at_the_server():
    with Site(fallback=PICTURE) as site:
        fetched(numbered(site, 6), delay=(0.05, 0.1))
    assert min(later.at - earlier.at for earlier, later in itertools.pairwise(site.log)) >= 0.05


def test_waiting_hosts_hold_no_thread_and_closing_stops_the_requests(monkeypatch):
    monkeypatch.setattr(fetching, "THREADS", 1)
    with Site({"/0": servers.status(429, {"Retry-After": 300})}) as slow, Site(fallback=PICTURE) as quick:
        results = start(numbered(slow, 5) + numbered(quick, 20))
        first = list(itertools.islice(filter(None, results), 20))
        assert next(results) is None
        results.close()
        for thread in threading.enumerate():
            if thread.name == "picmill-fetch":
                thread.join()
    assert [each.source for each, _ in first] == numbered(quick, 20)
    assert [seen.path for seen in slow.log] == ["/robots.txt", "/.well-known/tdmrep.json", "/0"]


def test_urls_that_hang_do_not_stop_the_rest():
    with Site({f"/{n}": servers.silent for n in range(11)}, fallback=PICTURE) as site:
        results = fetched(numbered(site, 24), deadline=0.25, retries=0, per_host=2)
    assert [results[url] for url in numbered(site, 24)[11:]] == [PICTURE] * 13


def test_a_host_that_only_hangs_is_given_up():
    with Site({"/robots.txt": ""}, fallback=servers.silent) as site:
        results = fetched(numbered(site, 500), deadline=0.3, per_host=5)
    assert {(error.reason, error.passing) for error in results.values()} == {(Reason.TIMEOUT, True)}
    assert len(results) == 500 and len(site.log) < 20


def test_a_host_that_is_down_fails_all_its_urls_for_now():
    with Site() as site:
        pass
    results = fetched(numbered(site, 2000), delay=0.2)
    assert {(error.reason, error.passing) for error in results.values()} == {(Reason.UNREACHABLE, True)}


def test_replies_are_judged_by_their_bytes_and_opt_outs():
    tags = {"noai": False, "noindex, NoImageAI": False, "picmill: noai": False, "max-snippet: 5, noai": False}
    tags |= {"otherbot: noindex, noai": True, "noarchive": True}
    routes = {f"/{n}": served(PICTURE, {"X-Robots-Tag": tag}) for n, tag in enumerate(tags)}
    routes |= {"/x.jpg": b"<html>Sorry</html>", "/empty": b"", "/tdm": served(PICTURE, {"TDM-Reservation": "1"})}
    routes["/page"] = served(PICTURE, {"Content-Type": "text/html"})
    with Site(routes) as site:
        results = fetched([*map(site.url, routes), "ftp://127.0.0.1/a"])
    for n, allowed in enumerate(tags.values()):
        outcome = results[site.url(f"/{n}")]
        assert outcome == PICTURE if allowed else outcome.reason is Reason.OPTED_OUT
    for path in ("/x.jpg", "/empty"):
        assert (results[site.url(path)].reason, results[site.url(path)].passing) == (Reason.NOT_IMAGE, True)
    assert results[site.url("/tdm")].reason is Reason.OPTED_OUT
    assert results[site.url("/page")] == PICTURE
    assert results["ftp://127.0.0.1/a"].reason is Reason.BAD_URL


def test_a_redirect_to_another_workers_host_is_left_out():
    with Site(fallback=PICTURE) as other, Site({"/0": redirect(other.url("/0")), "/1": PICTURE}) as site:
        assert fetched(numbered(site, 2), owns=lambda host: host == site.host) == {site.url("/1"): PICTURE}
    assert other.log == []
