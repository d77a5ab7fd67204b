"""A program that calls picmill sees its progress, and finds its process as it left it."""

import json
import logging
import os
import pickle
import subprocess
import sys
import typing
import warnings
from types import SimpleNamespace, UnionType

import cv2
import pytest
from PIL import Image
from urllib3 import HTTPHeaderDict

import picmill
from picmill.api.reporting import reported
from picmill.core import host, progress
from picmill.core.machine import cores
from picmill.core.workers import processes
from picmill.images.decode import Original
from picmill.sources.markup import Page
from tests.product import write_photos

# As in a notebook, the cells run inside an event loop.
NOTEBOOK = """
import asyncio, gc, json, logging, os, signal, sys, warnings
import picmill

variables = dict(os.environ)
picmill.run
assert "cv2" in sys.modules
import cv2

def surroundings():
    found = {f"${name}": value for name, value in os.environ.items()}
    for logger in (logging.root, logging.getLogger("picmill")):
        found[logger.name] = logger.level, logger.propagate, logger.handlers[:]
    found |= {str(number): signal.getsignal(number) for number in signal.valid_signals()}
    found |= {"warnings": warnings.filters[:], "opencv": cv2.getNumThreads()}
    found["gc"] = gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
    return found

async def cells():
    cv2.setNumThreads(3)
    before = surroundings()
    seen = {"changed": [f"${name}" for name, _ in variables.items() ^ os.environ.items()]}

    def cell(work):
        result, after = work(), surroundings()
        seen["changed"] += [name for name in before | after if before.get(name) != after.get(name)]
        print("=====", file=sys.stderr)
        return result

    def failing():
        try:
            picmill.run("one-class", preset="fast")
        except picmill.UserError as error:
            return str(error)

    seen["run"] = cell(lambda: picmill.run("photos", preset="fast"))
    cell(lambda: picmill.run("photos", preset="fast", refresh=True))
    seen["error"] = cell(failing)
    answers = picmill.predict("photos", "photos/red")
    cell(lambda: next(answers))
    for name in ("status", "verify", "gc"):
        seen[name] = getattr(picmill, name)("photos")

    from prefect import flow, get_run_logger, settings
    from picmill.stack.embedded import embedded_server

    seen["settings"] = settings.get_current_settings().model_dump() == settings.Settings().model_dump()
    seen["server"] = settings.PREFECT_API_URL.value()
    address, password, _ = embedded_server()  # only because another would take long to start
    with settings.temporary_settings({settings.PREFECT_API_URL: address, settings.PREFECT_API_AUTH_STRING: password}):
        flow(lambda: get_run_logger().info("my own flow"), name="mine")()
    print(json.dumps(seen))

asyncio.run(cells())
"""

# A stand-in for the stack, whose server answers the one question that is asked of it.
BESIDE_A_STACK = """
import logging, os, sys
from picmill.stack import connection
from tests.servers import Request, Site, served, status

logging.basicConfig(level=logging.INFO, format="mine: %(message)s")
Request.do_POST = lambda request: (request.rfile.read(int(request.headers["Content-Length"])), request.do_GET())
JSON, before = {"Content-Type": "application/json"}, (dict(os.environ), logging.root.handlers[:], logging.INFO)
routes = {"/api/flows/filter": served(b"[]", JSON)}
routes["/api/csrf-token"] = status(422, JSON, b'{"detail": "CSRF protection is disabled."}')
with Site(routes) as site:
    connection.running_stack = lambda: {"PREFECT_API_URL": site.url("/api"), "PREFECT_API_AUTH_STRING": "a:b"}
    with connection.prefect_server():
        from prefect.analytics import is_telemetry_enabled
        from prefect.settings import get_current_settings

        inside = get_current_settings()
        assert (inside.api.url, inside.api.auth_string.get_secret_value()) == (site.url("/api"), "a:b")
        assert inside.flows.heartbeat_frequency == 30
        assert not (is_telemetry_enabled() or inside.cloud.enable_orchestration_telemetry)
        logging.getLogger("prefect.engine").error("during")
logging.getLogger("prefect.engine").error("after")
assert (get_current_settings().api.url, get_current_settings().api.auth_string) == (None, None)
assert (dict(os.environ), logging.root.handlers, logging.root.level) == before
"""


def python(program, folder, cwd, **variables):
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "TF_", "XLA_", "KMP_"))
    }
    kept = {name: value for name, value in kept.items() if name not in (*host.UNTRACKED, "CI")}
    environment = kept | {"PREFECT_HOME": str(folder / "prefect")} | variables
    done = subprocess.run([sys.executable, "-c", program], cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    write_photos(folder / "photos", 20)
    write_photos(folder / "one-class", 20, colours=["red"])
    # The program's own flow must not be tracked either. The test beside a stack covers picmill's own setting.
    done = python(NOTEBOOK, folder, folder, DO_NOT_TRACK="yes")
    return SimpleNamespace(**json.loads(done.stdout), told=done.stderr.split("=====\n"))


def test_a_notebook_sees_progress_and_no_prefect_log(notebook):
    first, second, failed, _, _ = notebook.told
    assert first.count("Decoding (40)\n") == first.count("Embedding (") == second.count("exists already.\n") == 1
    assert "class" in notebook.error
    assert not [word for word in ("Traceback", "Flow run", "Task run", "prefect") if word in first + second + failed]


def test_a_notebook_is_left_as_it_was(notebook):
    assert sorted(set(notebook.changed)) == []


def test_a_notebooks_own_flow_keeps_its_settings_and_its_log(notebook):
    assert notebook.settings and notebook.server is None
    assert notebook.told[-1].count("my own flow") == 1


def test_the_stacks_server_and_password_hold_for_the_call_alone(tmp_path, pytestconfig):
    told = python(BESIDE_A_STACK, tmp_path, pytestconfig.rootpath).stderr
    assert "during" not in told and told.count("after") == told.count("mine: after") == 1


def fits(value, kind):
    inner, outer = typing.get_args(kind), typing.get_origin(kind)
    if typing.is_typeddict(kind):
        fields = typing.get_type_hints(kind)
        return kind.__required_keys__ <= set(value) <= set(fields) and all(fits(value[k], fields[k]) for k in value)
    if outer in (UnionType, typing.Union):
        return any(fits(value, each) for each in inner if (value is None) == (each is type(None)))
    if outer in (list, dict):
        return type(value) is outer and all(fits(x, inner[-1]) for x in (value.values() if outer is dict else value))
    return type(value) is kind


@pytest.mark.parametrize("name", ["run", "status", "verify", "gc"])
def test_a_result_is_what_its_type_says(notebook, name):
    assert fits(getattr(notebook, name), typing.get_type_hints(getattr(picmill, name))["return"])


def test_every_public_name_loads_and_can_be_sent_to_another_process():
    assert all(pickle.loads(pickle.dumps(getattr(picmill, name))) is getattr(picmill, name) for name in picmill.__all__)


@reported
def chatty():
    with progress.step("Step", 2):
        logging.getLogger("picmill.stage").info("news")
        logging.getLogger("picmill.stage").warning("trouble")


@pytest.mark.parametrize(
    ("handler_on", "levels", "expected"),
    [
        (None, {}, "Step (2)\nnews\nWarning: trouble\n"),
        (None, {"picmill": logging.WARNING}, "Warning: trouble\n"),
        ("picmill", {}, "Step (2)\nnews\ntrouble\n"),
        ("root", {}, "Step (2)\ntrouble\n"),
        ("root", {"root": logging.INFO}, "Step (2)\nnews\ntrouble\n"),
    ],
)
def test_the_callers_handlers_and_levels_decide(capsys, monkeypatch, handler_on, levels, expected):
    with monkeypatch.context() as patch:
        for name in ("root", "picmill"):
            patch.setattr(logging.getLogger(name), "handlers", [logging.StreamHandler()] * (name == handler_on))
            patch.setattr(logging.getLogger(name), "level", levels.get(name, logging.WARNING * (name == "root")))
        host.log.setLevel(host.log.level)  # loggers remember what is enabled
        chatty()
    host.log.setLevel(host.log.level)
    assert capsys.readouterr().err == expected


def test_overlapping_calls_are_undone_by_the_last_to_end(monkeypatch):
    monkeypatch.delenv("DO_NOT_TRACK")
    first, second = host.working(), host.working()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None)
    assert os.environ["DO_NOT_TRACK"] == "1"
    second.__exit__(None, None, None)
    assert "DO_NOT_TRACK" not in os.environ


def test_odd_pages_and_large_pictures_raise_no_warning(monkeypatch, tmp_path):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 96 * 96 - 1)
    picture = (write_photos(tmp_path, 1) / "red/0.jpg").read_bytes()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with host.working():
            Original(picture)
            for body in (b"http://pictures.test/a", b'<?xml version="1.0"?><feed></feed>'):
                Page(SimpleNamespace(url="http://pictures.test/", headers=HTTPHeaderDict(), body=body))
        assert caught == []
        Original(picture)
    assert len(caught) == 1


@pytest.mark.skipif(cores() == 1, reason="one core uses no worker processes")
def test_opencv_has_one_thread_in_a_worker_process_and_while_lines_are_made():
    assert processes().submit(lambda: cv2.getNumThreads()).result() == 1
    assert list(reported(lambda: (cv2.getNumThreads() for _ in range(2)))()) == [1, 1]
