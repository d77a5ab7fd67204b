"""Commands in the folder of a stack that is stopped."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from tests.product import PICMILL, Minio, as_json, command, free_port, recipe_for, wait_until, write_photos

# Counts once for each line that it reads, through one store object, and through a pickled one as a worker would.
SESSION = """
import pickle, sys
from picmill.api.projects import existing
store = existing("photos", None).store
for line in sys.stdin:
    store.update_pointer("count.json", lambda found: {"count": (found or {"count": 0})["count"] + 1})
    print(pickle.loads(pickle.dumps(store)).read_pointer("count.json")["count"], flush=True)
"""


def minios(folder):
    data = str(folder / ".picmill-stack/minio")
    found = psutil.process_iter(["name", "cmdline"])
    return [each for each in found if each.info["name"] == "minio" and data in (each.info["cmdline"] or ())]


@contextmanager
def session(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SESSION], cwd=folder, **pipes) as process:

        def count():
            print(file=process.stdin, flush=True)
            return int(process.stdout.readline())

        process.count = count
        yield process


@contextmanager
def up_in_words(folder, *options):
    arguments = [PICMILL, "up", "--port", str(free_port()), "--s3-port", str(free_port()), *options]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        said = []
        try:
            while not said or "Ctrl-C" not in said[-1]:
                said.append(process.stdout.readline())
                assert said[-1], "the stack did not start"
            yield said
        finally:
            process.terminate()
            said += process.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A stack as the first release left it: passwords and MinIO's data, with no note of its store."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "photos.yaml").write_text(json.dumps(recipe_for(write_photos(folder / "photos", 10))))
    command("build", "photos.yaml", cwd=folder)
    stack = folder / ".picmill-stack"
    stack.mkdir(mode=0o700)
    passwords = {"s3_user": "tester", "s3_password": "tester-password", "prefect": "picmill:password"}
    (stack / "passwords.json").write_text(json.dumps(passwords))
    with Minio(stack / "minio") as minio:
        create = "from picmill.store.s3 import S3Store; S3Store('s3://picmill').create_bucket()"
        with pytest.MonkeyPatch.context() as patch:
            for name, value in minio.variables.items():
                patch.setenv(name, value)
            subprocess.run([sys.executable, "-c", create], cwd=tmp_path_factory.mktemp("away"), check=True)
    command("copy", "photos", "local", "--store", ".picmill", cwd=folder)
    command("copy", "photos", "s3://picmill", "--store", ".picmill", cwd=folder)
    for name in ("left", "hidden"):
        (folder / ".picmill/projects" / name).mkdir()
        pointer = (folder / ".picmill/projects/photos/project.json").read_bytes()
        (folder / ".picmill/projects" / name / "project.json").write_bytes(pointer)
    return folder


def test_commands_at_once_find_the_stacks_project_and_leave_no_minio(folder):
    with ThreadPoolExecutor() as pool:
        done = list(pool.map(lambda cwd: command("status", "photos", "--json", cwd=cwd), [folder, folder / "photos"]))
    assert [json.loads(each.stdout)["store"] for each in done] == ["s3://picmill"] * 2
    assert [each.stderr for each in done] == ["", ""] and not minios(folder)


def test_the_option_and_the_variable_still_win(folder):
    assert as_json("status", "photos", "--store", "local", cwd=folder)["store"] == str(folder / "local")
    assert as_json("status", "photos", cwd=folder, env={"PICMILL_STORE": "local"})["store"] == str(folder / "local")


def test_a_project_in_the_other_store_is_named(folder):
    said = " ".join(command("status", "left", cwd=folder, code=2).stderr.split())
    assert f"It is in {folder / '.picmill'}." in said and "picmill copy left s3://picmill --store" in said


def test_a_build_goes_to_the_stack_and_hides_no_project_in_silence(folder):
    write_photos(folder / "others", 10, start=50)
    for arguments in (("build", "others", "--name", "hidden"), ("status", "hidden")):
        assert "has versions that this one lacks" in " ".join(command(*arguments, cwd=folder).stderr.split())
    assert as_json("verify", "hidden", "--store", "s3://picmill", cwd=folder)["damaged"] == {}


def test_one_minio_outlives_its_first_user_and_not_a_killed_last_one(folder):
    with session(folder) as first, session(folder) as second:
        assert first.count() + 1 == second.count()
        (minio,) = minios(folder)
        assert {each.laddr.ip for each in minio.net_connections()} <= {"127.0.0.1", "::1"}
        first.stdin.close()
        assert first.wait() == 0 and second.count() and minios(folder) == [minio]
        second.kill()
    wait_until(lambda: not minios(folder), 20)


def test_a_session_goes_on_while_up_starts_and_stops_and_up_advises_only_what_it_lacks(folder):
    with session(folder) as python:
        first = python.count()
        with up_in_words(folder) as said:
            assert python.count() == first + 1 and len(minios(folder)) == 1
        assert python.count() == first + 2
    assert not minios(folder)
    assert "picmill copy left s3://picmill" in "".join(said) and "copy photos" not in "".join(said)


def test_the_store_that_up_was_given_is_remembered(folder):
    with up_in_words(folder, "--store", "local"):
        pass
    assert as_json("status", "photos", cwd=folder / "photos")["store"] == str(folder / "local")
