"""Work that has lost its lease publishes nothing."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from picmill.core.errors import RunError
from picmill.store import lease as leases
from picmill.store import s3 as s3_module
from picmill.store.lease import held_leases, lease
from picmill.store.opening import open_store
from picmill.store.project import Project
from tests.product import wait_until
from tests.store.proxy import once

KEY = "projects/p/leases/build.json"


@pytest.fixture
def project(proxy, s3):
    return Project(open_store(s3), "p")


def publish(project):
    return project.update(lambda state: setattr(state, "recipe", "published")).recipe


def take_over(project):
    other = {"holder": "other", "machine": "elsewhere", "pid": 1, "until": time.time() + 90}
    return project.store.update_pointer(KEY, lambda _: other)


def renewal(method, path, headers):
    return method == "PUT" and path.endswith(KEY)


def test_a_lease_that_was_taken_over_stops_its_holder_and_stays_with_the_other(store_url):
    project = Project(open_store(store_url), "p")
    with lease(project, "build"):
        other = take_over(project)
        with pytest.raises(RunError, match=r"lost its lease \(build\).*another run took it over"):
            publish(project)
        with ThreadPoolExecutor(1) as pool, pytest.raises(RunError, match="lost its lease"):
            pool.submit(publish, Project(open_store(store_url), "p")).result()
        assert publish(Project(project.store, "another")) == "published"
    assert not project.exists() and project.store.read_pointer(KEY) == other
    assert publish(project) == "published"


def test_a_task_thread_of_prefect_is_stopped_too(project):
    from picmill.stack.connection import prefect_server

    with prefect_server():
        from prefect import flow

        from picmill.tasks.running import run_each, stage

        @stage("publish")
        def work(batch, project):
            publish(project)

        @flow
        def build():
            with lease(project, "build"):
                take_over(project)
                run_each("Publishing", work, [[1], [2]], None, project=project)

        with pytest.raises(RunError, match="lost its lease"):
            build()
    assert not project.exists()


@pytest.mark.parametrize("fault", ["slow_down", "denied"])
def test_a_failed_renewal_stops_the_holder(project, proxy, monkeypatch, caplog, fault):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.1)
    monkeypatch.setattr(s3_module, "OUTAGE_SECONDS", 0.2)
    with lease(project, "build"):
        proxy.fault = lambda *request: fault if renewal(*request) else None
        wait_until(lambda: "lost its lease" in caplog.text, 20)
        proxy.fault = None
        with pytest.raises(RunError, match="lost its lease.*renewal failed"):
            publish(project)
    assert not project.exists() and held_leases(project) == []


def test_a_lapsed_lease_is_not_taken_up_again(project, monkeypatch, caplog):
    monkeypatch.setattr(leases, "LAPSE_SECONDS", 0.1)
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.3)
    with lease(project, "build"):
        monkeypatch.setattr(leases, "LAPSE_SECONDS", 90)
        wait_until(lambda: "lost its lease" in caplog.text, 20)
        with pytest.raises(RunError, match="lost its lease.*lapsed"):
            publish(project)
        assert held_leases(project) == []


def test_a_renewal_whose_reply_is_lost_keeps_the_lease(project, proxy, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.1)
    with lease(project, "build"):
        proxy.log.clear()
        proxy.fault = once("lose_reply", renewal)
        wait_until(lambda: sum(renewal(*entry) for entry in proxy.log) > 3, 20)
        assert publish(project) == "published"


def test_the_thread_that_took_a_lease_over_may_publish(project):
    def successor():
        with lease(project, "build"):
            return publish(project)

    with lease(project, "build"), ThreadPoolExecutor(1) as pool:
        project.store.update_pointer(KEY, lambda stored: stored | {"until": 0})
        assert pool.submit(successor).result() == "published"
        with pytest.raises(RunError, match="lost its lease"):
            publish(project)
