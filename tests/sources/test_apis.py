"""The APIs' own rules, against an imitation that enforces them."""

from dataclasses import replace
from itertools import pairwise

import pytest

from picmill.core.errors import RunError, UserError
from picmill.sources import apis, results
from picmill.sources.thumbnails import thumbnail
from tests.servers import Commons, in_turn, served, status
from tests.sources.source_helpers import Remembered, listed

CONTACT = {"contact": "tests@example.org"}
MARKS = "?utm_source=commons.wikimedia.org&utm_campaign=imageinfo&utm_content="
NAME = f"{b'dent'.hex()}_0.jpg"
both_apis = pytest.mark.parametrize("engine", ["wikimedia", "openverse"])


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(results, "FIRST_WAIT", 0.02)


def search(site, engine="wikimedia", **settings):
    return {"kind": "search", "engine": engine, "endpoint": site.url(), "classes": {"dent": "dent"}} | settings


def gaps(site):
    return [later.at - earlier.at for earlier, later in pairwise(site.log)]


@both_apis
@pytest.mark.parametrize(
    ("size", "min_size", "width"),
    [
        ((4000, 3000), 200, 1280),
        ((4000, 3000), 1000, 1920),
        ((1281, 900), None, 1280),
        ((1280, 900), None, 960),
        ((800, 600), 375, 500),
        ((800, 600), 376, None),
        ((300, 900), 200, 250),
        ((9000, 300), 200, None),
        ((20, 20), None, None),
    ],
)
def test_lists_a_standard_thumbnail_and_never_an_original(engine, size, min_size, width):
    with Commons({"dent": [size, (5000, 5000)]}) as site:
        inputs = listed(search(site, engine, min_size=min_size), crawl=CONTACT)
    expected = [f"{site.original(NAME, 'thumb/a/ab')}/{width}px-{NAME}"] if width else []
    assert [each.source.partition("?")[0] for each in inputs if NAME in each.source] == expected


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("A_%28b%29.JPG", "500px-A_%28b%29.JPG"),
        ("A.tiff", "lossy-page1-500px-A.tiff.jpg"),
        ("A.svg", "500px-A.svg.png"),
        ("%C3%A9" * 78 + ".jpg", "500px-" + "%C3%A9" * 78 + ".jpg"),
        ("%C3%A9" * 79 + ".jpg", "500px-thumbnail.jpg"),
        ("A.pdf", None),
    ],
)
@pytest.mark.parametrize("size", [(800, 600), (0, 0)])
def test_thumbnails_are_named_as_commons_names_them(file, name, size):
    found = thumbnail(f"https://upload.wikimedia.org/wikipedia/commons/a/ab/{file}{MARKS}original", size, 200)
    assert (found and found[0]) == (name and f"https://thumb.wikimedia.org/wikipedia/commons/thumb/a/ab/{file}/{name}")


@pytest.mark.parametrize(
    ("engine", "size", "min_size", "marks"),
    [
        ("wikimedia", (800, 600), 200, f"{MARKS}thumbnail_unscaled"),
        ("wikimedia", (4000, 3000), 1000, f"{MARKS}original"),
        ("openverse", (4000, 3000), 200, ""),
    ],
)
def test_a_thumbnail_has_the_key_that_stores_know_its_original_by(engine, size, min_size, marks):
    with Commons({"dent": [size]}) as site:
        [only] = listed(search(site, engine, min_size=min_size), crawl=CONTACT)
    assert "/thumb/" in only.source and only.key == site.original(NAME) + marks


@both_apis
def test_a_stored_listing_of_originals_is_read_again_once(engine):
    memory = Remembered()
    with Commons({"dent": [(800, 600), (900, 600)]}) as site:
        fresh = listed(search(site, engine), crawl=CONTACT)
        memory.remember("dent: dent", [replace(each, source=each.key) for each in fresh])
        assert listed(search(site, engine), memory, crawl=CONTACT) == fresh
        site.log.clear()
        assert listed(search(site, engine), memory, crawl=CONTACT) == fresh and site.log == []


def test_addresses_that_differ_in_tracking_parameters_are_one_result():
    memory = Remembered()
    with Commons({"dent": [(800, 600), (4000, 3000)]}) as site:
        fresh = listed(search(site), crawl=CONTACT)
        memory.remember("dent: dent", [replace(each, key=each.key.partition("?")[0]) for each in fresh])
        assert listed(search(site), memory, crawl=CONTACT, refresh=True) == fresh


@pytest.mark.parametrize("files", [1, 51])
def test_old_revisions_are_not_results(files):
    memory = Remembered()
    with Commons({"dent": [(4000, 3000)] * files}) as site:
        inputs = listed(search(site), crawl=CONTACT)
        assert len(inputs) == files and not any("iistart" in seen.query for seen in site.log)
        old = inputs[0].source.replace("/thumb/", "/thumb/archive/")
        memory.remember("dent: dent", [*inputs, replace(inputs[0], source=old, key=old)])
        assert listed(search(site), memory, crawl=CONTACT) == inputs


@pytest.mark.parametrize("named", [False, True])
def test_commons_itself_needs_a_contact_and_is_asked_at_its_rate(monkeypatch, named):
    with Commons({"dent": [(800, 600)] * 120}) as site:
        monkeypatch.setattr(apis, "COMMONS", site.url("/w/api.php"))
        source = search(site, count=120, endpoint=site.url() if named else None)
        for contact in (None, " "):
            with pytest.raises(UserError, match=r"crawl: \{contact: "):
                listed(source, crawl={"contact": contact})
        assert site.log == []
        assert len(listed(source, crawl=CONTACT | {"max_wait": 0, "allow_hosts": [site.host]})) == 120
    assert min(gaps(site)) >= 60 / 200


def test_another_server_is_asked_without_a_contact_and_its_403_suggests_one():
    with Commons({"dent": [(800, 600)]}) as site, pytest.raises(RunError, match=r"403.*crawl\.contact.*again later"):
        listed(search(site), crawl={"retries": 2})
    assert len(site.refused) == 3


@pytest.mark.parametrize(
    ("engine", "refusal"),
    [
        ("wikimedia", {"error": {"code": "cirrussearch-too-busy-error"}}),
        ("wikimedia", {"error": {"code": "maxlag"}}),
        ("wikimedia", {"error": {"code": "ratelimited"}}),
        ("wikimedia", {"error": {"code": "internal_api_error_DBConnectionError"}}),
        ("wikimedia", status(403)),
        ("openverse", status(403)),
    ],
)
def test_passing_refusals_are_retried_with_growing_waits(engine, refusal):
    with Commons({"dent": [(800, 600)] * 2}) as site:
        site.routes = {path: in_turn(refusal, refusal, refusal, route) for path, route in site.routes.items()}
        assert len(listed(search(site, engine), crawl=CONTACT | {"retries": 3})) == 2
    assert all(gap >= least for gap, least in zip(gaps(site), [0.02, 0.04, 0.08], strict=True))


@pytest.mark.parametrize(("code", "requests"), [("maxlag", 3), ("badvalue", 1)])
def test_only_passing_errors_are_retried_and_not_for_ever(code, requests):
    with Commons({}) as site:
        site.routes["/w/api.php"] = {"error": {"code": code}}
        with pytest.raises(RunError, match=code):
            listed(search(site), crawl={"retries": 2})
    assert len(site.log) == requests


def test_retry_after_on_a_busy_answer_is_obeyed(caplog):
    with Commons({}) as site:
        site.routes["/w/api.php"] = served(b'{"error": {"code": "maxlag"}}', {"Retry-After": 900})
        with pytest.raises(RunError, match="900 s"):
            listed(search(site), crawl={"retries": 2})
    assert len(site.log) == 1 and site.host in caplog.text
