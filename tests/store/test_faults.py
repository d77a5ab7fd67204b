"""A real MinIO, behind a proxy that loses replies, stalls, and lacks what some other servers lack."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import picmill
from picmill.core.errors import RunError, UserError
from picmill.store import receipts
from picmill.store import s3 as s3_module
from picmill.store.backend import FORMAT_KEY
from picmill.store.forget_list import ForgetList, extend_forget_list
from picmill.store.lease import held_leases, lease
from picmill.store.opening import open_store
from picmill.store.project import Project
from picmill.store.records import ModelRecord
from picmill.store.s3 import S3Store
from tests.product import command, write_photos
from tests.store.proxy import conditional, once


@pytest.fixture
def short_stalls(monkeypatch):
    monkeypatch.setattr(s3_module, "STALL_SECONDS", 2)


def write_of(name):
    return lambda method, path, headers: method == "PUT" and path.endswith(name)


def writes(proxy):
    return [path for method, path, _ in proxy.log if method != "GET"]


def count(stored):
    return {"count": (stored or {"count": 0})["count"] + 1}


def fail_then(fault, meanwhile):
    """The first write of p.json meets `fault`, and `meanwhile` runs before the retry gets through."""
    turns = iter([lambda: fault, lambda: meanwhile() and None])
    return lambda *request: next(turns, lambda: None)() if write_of("p.json")(*request) else None


def as_format_1(url):
    store = S3Store(url)
    store.put(FORMAT_KEY, b'{"format": 1}')
    store.put("projects/p/project.json", b'{"recipe": "r", "promoted": []}')


@pytest.mark.parametrize("fault", ["lose_reply", "stall_reply", "drop", "conflict", "request_timeout"])
def test_one_rollback_goes_back_one_model(proxy, s3, short_stalls, fault):
    def three_models(state):
        blank = dict.fromkeys(("dataset", "recipe", "title", "why", "training"), "")
        state.models = [ModelRecord(version=version, files={}, **blank) for version in "abc"]
        state.promoted = list("abc")

    project = Project(open_store(s3), "p")
    project.update(three_models)
    proxy.fault = once(fault, write_of("project.json"))
    assert picmill.promote("p", store=s3, rollback=True) == "b"
    assert project.state().promoted == ["a", "b"]
    assert fault in [entry[2] for entry in proxy.log]


@pytest.mark.parametrize("start", [0, 1])
def test_a_change_applies_once_though_another_writer_is_busy_before_the_retry(proxy, s3, start):
    store, others = open_store(s3), receipts.WRITERS + 1
    for _ in range(start):
        store.update_pointer("p.json", count)
    proxy.fault = fail_then("lose_reply", lambda: [store.update_pointer("p.json", count) for _ in range(others)])
    assert store.update_pointer("p.json", count) == {"count": start + 1}
    assert store.read_pointer("p.json") == {"count": start + 1 + others}


def test_a_change_that_never_arrived_is_not_mistaken_for_an_equal_one(proxy, s3):
    store = open_store(s3)
    proxy.fault = fail_then("drop", lambda: store.update_pointer("p.json", count))
    assert store.update_pointer("p.json", count) == {"count": 2}


def test_a_change_is_not_repeated_when_its_receipt_was_pushed_out(proxy, s3, monkeypatch):
    monkeypatch.setattr(receipts, "WRITERS", 3)
    store = open_store(s3)

    def three_writers():
        for _ in range(3):
            writer = threading.Thread(target=store.update_pointer, args=("p.json", count))
            writer.start()
            writer.join()

    proxy.fault = fail_then("lose_reply", three_writers)
    with pytest.raises(RunError, match="was lost.*not repeated"):
        store.update_pointer("p.json", count)
    assert store.read_pointer("p.json") == {"count": 4}


def test_a_write_that_is_never_answered_is_said_to_be_in_doubt(proxy, s3, monkeypatch):
    monkeypatch.setattr(s3_module, "OUTAGE_SECONDS", 0.2)
    store = open_store(s3)
    proxy.fault = lambda *request: "lose_reply" if write_of("p.json")(*request) else None
    with pytest.raises(RunError, match="may have taken effect"):
        store.update_pointer("p.json", count)
    assert store.read_pointer("p.json") == {"count": 1}


def test_every_write_may_lose_its_first_reply(proxy, s3):
    seen = set()

    def fault(method, path, headers):
        write = path, headers["X-Amz-Content-SHA256"]
        if method != "GET" and write not in seen:
            seen.add(write)
            return "lose_reply"
        return None

    proxy.fault, store = fault, open_store(s3)
    project = Project(store, "p")
    with lease(project, "build"), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: project.update(lambda state: state.damaged.append(n)), "01234567"))
        extend_forget_list(store, ["one"])
    assert sorted(project.state().damaged) == list("01234567")
    assert "one" in ForgetList(store) and held_leases(project) == []


def test_opening_reading_and_idle_updates_write_nothing(proxy, s3):
    as_format_1(s3)
    proxy.log.clear()
    project = Project(open_store(s3), "p")
    assert project.update(lambda state: None).recipe == project.state().recipe == "r"
    assert writes(proxy) == []
    project.update(lambda state: setattr(state, "recipe", "new"))
    assert project.store.check_format() == 2
    proxy.log.clear()
    project.update(lambda state: setattr(state, "recipe", "new"))
    assert writes(proxy) == []


@pytest.mark.parametrize("fault", ["stall", "stall_reply", "stall_body", "cut_body", "request_timeout", "slow_down"])
def test_a_request_is_sent_again_however_long_it_stalled(proxy, s3, short_stalls, monkeypatch, fault):
    monkeypatch.setattr(s3_module, "FIRST_CONTACT_SECONDS", 1)
    monkeypatch.setattr(s3_module, "OUTAGE_SECONDS", 1)
    store = S3Store(s3)
    requests = {None: lambda: store.put("a/b", b"data"), b"data": lambda: store.get("a/b")}
    for expected, request in requests.items():
        proxy.fault = once(fault)
        assert request() == expected
    proxy.fault = once(fault)
    assert store.sizes("a") == {"a/b": 4}
    assert [entry[2] for entry in proxy.log].count(fault) == 3


def test_a_server_that_stays_silent_is_named(proxy, s3, short_stalls, monkeypatch):
    monkeypatch.setattr(s3_module, "FIRST_CONTACT_SECONDS", 1)
    proxy.fault = lambda *request: "stall"
    with pytest.raises(RunError, match=f"Cannot reach the store .* at {proxy.url}"):
        open_store(s3)


@pytest.mark.parametrize("older", [False, True])
@pytest.mark.parametrize(
    ("header", "fault", "told"),
    [
        ("If-None-Match", "ignore_conditions", "ignores If-None-Match"),
        ("If-Match", "ignore_conditions", "ignores If-Match"),
        ("If-None-Match", "not_implemented", "does not implement If-None-Match"),
        ("If-Match", "not_implemented", "does not implement If-Match"),
        ("If-Match", "precondition_failed", "refuses a write whose If-Match is right"),
    ],
)
def test_a_server_without_conditional_writes_is_refused_untouched(proxy, s3, older, header, fault, told):
    if older:
        as_format_1(s3)
    proxy.fault = lambda method, path, headers: fault if header in headers else None
    project = Project(open_store(s3), "p")
    before = project.store.sizes("")
    with pytest.raises(UserError, match=told), lease(project, "build"):
        pytest.fail("the lease was granted")
    with pytest.raises(UserError, match=told):
        project.update(lambda state: setattr(state, "recipe", "new"))
    assert project.store.sizes("") == before


def test_a_server_is_probed_once_and_a_lease_leaves_the_format_alone(proxy, s3):
    as_format_1(s3)
    probed = []
    for _ in range(2):
        proxy.log.clear()
        with lease(Project(S3Store(s3), "p"), "build"):
            probed.append(any("/probes/" in path for path in writes(proxy)))
    assert probed == [True, False]
    assert json.loads(S3Store(s3).get(FORMAT_KEY))["format"] == 1
    S3Store(s3).create()
    S3Store(s3).update_pointer("p.json", count)
    assert not any("/probes/" in path for path in writes(proxy))


def test_a_store_that_moved_to_another_server_is_probed_again(proxy, s3, minio_server, monkeypatch):
    with monkeypatch.context() as direct:
        direct.setenv("AWS_ENDPOINT_URL", minio_server.variables["AWS_ENDPOINT_URL"])
        open_store(s3).create()
    proxy.fault = lambda method, path, headers: "ignore_conditions" if conditional(headers) else None
    with pytest.raises(UserError, match="ignores If-None-Match"):
        open_store(s3).update_pointer("p.json", count)


def test_keys_that_may_not_list_are_told_so(proxy, s3, tmp_path):
    proxy.fault = lambda method, path, headers: "denied" if "list-type" in path else "hide_missing"
    told = command("build", write_photos(tmp_path / "photos", 1), "--store", s3, code=2).stderr
    assert "lack the permission s3:ListBucket" in " ".join(told.split())
    assert writes(proxy) == []


def test_a_denied_key_that_a_listing_lacks_is_missing(proxy, s3):
    proxy.fault = lambda *request: "hide_missing"
    assert open_store(s3).update_pointer("p.json", count) == {"count": 1}


@pytest.mark.parametrize("denied", ["Get", "Put", "Delete"])
def test_each_lacking_permission_is_named(proxy, s3, denied):
    store = open_store(s3)
    store.put("a", b"1")
    proxy.fault = lambda method, path, headers: "denied" if method == denied.upper() and path.endswith("/a") else None
    with pytest.raises(UserError, match=f"lack the permission s3:{denied}Object"):
        store.put("a", store.get("a"))
        store.delete("a")
