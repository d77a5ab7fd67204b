"""One suite for both kinds of store."""

import json
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from picmill.core.errors import RunError, UserError
from picmill.store.backend import FORMAT_KEY, Missing
from picmill.store.lease import held_leases, lease
from picmill.store.ledger import Damaged, Ledger, Spool, batches, read_blobs
from picmill.store.opening import open_store
from picmill.store.project import Project
from tests.product import Minio


@pytest.fixture
def store(store_url):
    return open_store(store_url)


def test_objects_are_written_listed_read_in_part_and_deleted(store):
    store.put("a/b/one", b"0123456789")
    store.put("ab/two", b"")
    assert store.sizes("a") == {"a/b/one": 10}
    assert store.folders("a") == ["b"]
    assert pickle.loads(pickle.dumps(store)).get("a/b/one", (2, 5)) == b"234"
    store.delete("a/b/one")
    store.delete("a/b/one")
    with pytest.raises(Missing):
        store.get("a/b/one")


def test_no_update_of_a_pointer_is_lost(store):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: store.update_pointer("p.json", lambda old: [*(old or []), n]), range(32)))
    assert sorted(store.read_pointer("p.json")) == list(range(32))


def test_a_newer_format_is_refused_untouched(store, store_url):
    store.put(FORMAT_KEY, json.dumps({"format": 99}).encode())
    with pytest.raises(UserError, match="format 99.*Upgrade"):
        open_store(store_url)
    assert list(store.sizes("")) == [FORMAT_KEY]


def test_a_ledger_packs_many_rows_into_two_objects_and_the_latest_row_counts(store):
    ledger = Ledger(store, "stage")
    ledger.append({"id": str(n), "size": n, "data": bytes([n]) * n} for n in range(200))
    assert len(store.sizes("stage")) == 2
    ledger.append([{"id": "7", "size": -1}])
    again = Ledger(store, "stage")
    assert (again.rows()["7"]["size"], again.rows()["7"]["blob"]) == (-1, None)
    assert Spool(store, again.blobs())["199"] == bytes([199]) * 199
    assert [len(batch) for batch in batches(again.blobs(), 80)] == [67, 67, 65]


def test_damage_is_noticed_and_costs_only_the_row_that_it_hit(store):
    ledger = Ledger(store, "stage")
    ledger.append([{"id": "a", "data": b"first"}, {"id": "b", "data": b"second"}])
    (pack,) = ledger.packs()
    store.put(pack, b"fiRstsecond")
    with pytest.raises(Damaged):
        dict(read_blobs(store, ledger.blobs()))
    ledger.rewrite(lambda row: False, frozenset([pack]))
    assert dict(read_blobs(store, ledger.blobs())) == {"b": b"second"}
    assert pack not in store.sizes("stage")


def test_a_lease_has_one_holder_at_a_time(store):
    project, inside, most = Project(store, "p"), [], []

    def work(_):
        with lease(project, "build"):
            inside.append(1)
            time.sleep(0.1)
            most.append((len(inside), held_leases(project)))
            inside.pop()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert most == [(1, ["build"])] * 3
    assert held_leases(project) == []


@pytest.mark.parametrize("name", ["../up", "a/b", "", ".hidden"])
def test_a_name_cannot_leave_the_store(name, tmp_path):
    with pytest.raises(UserError, match="not a project's name"):
        Project(open_store(tmp_path), name)


def test_a_store_that_cannot_be_written_says_so(tmp_path):
    (tmp_path / "a").write_text("a file where a folder is needed")
    with pytest.raises(RunError, match="Cannot write to the store"):
        open_store(tmp_path).put("a/b", b"")


def test_ten_seconds_without_minio_lose_nothing(tmp_path, monkeypatch):
    with Minio(tmp_path) as minio:
        for name, value in minio.variables.items():
            monkeypatch.setenv(name, value)
        store = open_store("s3://tests/outage")
        store.put("before", b"1")
        minio.stop()
        restart = threading.Timer(10, minio.start)
        restart.start()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: store.put(f"during/{n}", b"2"), range(16)))
        restart.join()
        assert len(store.sizes("")) == 17
