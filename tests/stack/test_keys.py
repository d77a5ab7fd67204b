"""Beside a running stack, the user's own bucket, in a second MinIO, keeps its own server and keys."""

import json
import os
import pickle
import subprocess
import sys

import pytest

import picmill
from picmill.core.errors import RunError
from picmill.store.opening import open_store
from picmill.store.project import open_project
from tests.product import as_json, free_port, recipe_for, write_photos
from tests.stack.test_up import up


@pytest.fixture(scope="module")
def stack(tmp_path_factory, minio_server):
    folder = tmp_path_factory.mktemp("project")
    (folder / "demo.yaml").write_text(json.dumps(recipe_for("s3://tests/pictures", schedule="0 0 29 2 *")))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in minio_server.variables.items():
            patch.setenv(name, value)
        patch.chdir(folder)
        source, photos = open_store("s3://tests/pictures"), write_photos(tmp_path_factory.mktemp("photos"), 10)
        for file in photos.glob("*/*"):
            source.put(file.relative_to(photos).as_posix(), file.read_bytes())
        with up(folder, (free_port(), free_port())) as running:
            running.folder = folder
            running.secret = json.loads((folder / ".picmill-stack/passwords.json").read_text())["s3_password"]
            running.api.start("build", project="photos", train=False)
            (running.built,) = running.api.finished("build", 1)
            yield running


def test_a_worker_reads_the_users_bucket_into_the_stacks_store_and_shows_no_secret(stack):
    assert stack.built["state_type"] == "COMPLETED", stack.built["state"]["message"]
    assert open_project("photos", "s3://picmill").dataset().found == 20
    shown = [str(stack.api.post(f"/{kind}/filter")) for kind in ("flow_runs", "task_runs", "deployments", "logs")]
    shown += [log.read_text() for log in (stack.folder / ".picmill-stack/logs").iterdir()]
    assert not [text for text in shown if stack.secret in text or "tester-password" in text]


def test_copy_goes_to_the_users_bucket_and_back(stack, minio_server, tmp_path):
    assert picmill.copy("photos", "s3://tests/backup") > 0
    assert minio_server.variables.items() <= os.environ.items()
    assert as_json("verify", "photos", "--store", "s3://tests/backup", cwd=tmp_path)["damaged"] == {}
    assert picmill.copy("photos", "s3://picmill/back", store="s3://tests/backup") > 0
    assert open_project("photos", "s3://picmill/back").dataset().found == 20


def test_pickled_stores_keep_their_servers_and_carry_no_keys(stack, tmp_path):
    stores = open_store("s3://picmill"), open_store("s3://tests/pictures")
    sent = pickle.dumps(stores)
    for secret in (stack.secret, "tester-password"):
        assert secret.encode() not in sent and secret not in repr([store.access for store in stores])
    worker = "import pickle, sys; print(*[store.folders('')[-1] for store in pickle.load(sys.stdin.buffer)])"
    done = subprocess.run([sys.executable, "-c", worker], input=sent, cwd=tmp_path, capture_output=True, check=True)
    assert done.stdout.split() == [b"projects", b"red"]


def test_the_users_other_settings_do_not_reach_the_stacks_store(stack, tmp_path):
    nowhere = f"http://127.0.0.1:{free_port()}"
    settings = {"AWS_PROFILE": "absent", "AWS_SESSION_TOKEN": "other", "AWS_ENDPOINT_URL_S3": nowhere}
    assert as_json("status", "photos", env=settings | {"AWS_USE_FIPS_ENDPOINT": "true"})["store"] == "s3://picmill"


def test_a_store_of_a_stopped_stack_does_not_fall_back_on_the_users_server(stack):
    sent = pickle.dumps(open_store("s3://picmill"))
    stack.process.terminate()
    stack.process.wait()
    with pytest.raises(RunError, match="while `picmill up` runs"):
        pickle.loads(sent)
