"""Which model answers, as the store or the file changes."""

import re
import shutil

import picmill
from picmill.store.project import open_project
from tests.product import command, wait_until
from tests.serving.running import jpeg, serving


def test_it_follows_a_rollback_and_a_warning_unless_it_is_pinned(trained, store):
    with (
        serving("photos", "--store", store) as server,
        serving("photos", "--store", store, "--version", trained.second[:6]) as pinned,
    ):
        assert server.predict(jpeg("green")).json()["label"] == "green"
        picmill.promote("photos", store=store, rollback=True)
        server.takes_up(trained.first)
        assert server.health()["unfamiliar"]["overall"]["pictures"] == 0
        assert "green" not in server.predict(jpeg("green")).json()["probabilities"]
        item = next(
            each
            for each in picmill.items("photos", store=store)
            if each["label"] == "blue" and each["split"] == "train"
        )
        picmill.forget("photos", ids=[item["id"]], store=store, confirm=lambda pictures: True)
        for each, version in ((server, trained.first), (pinned, trained.second)):
            wait_until(lambda each=each: "forgotten" in (each.health()["warning"] or ""))
            answer = each.predict(jpeg())
            assert "forgotten" in answer.json()["warning"] and answer.headers["Picmill-Model"] == version
        assert server.health()["unfamiliar"]["overall"]["pictures"] == 2
        wait_until(lambda: len(server.folders()) == 1)


def test_it_waits_for_a_model_and_keeps_it_through_a_lost_store_and_a_damaged_successor(trained, store, tmp_path):
    project, place = open_project("photos", store), tmp_path / "place"
    (store / project.key(project.model(trained.first).files["head.npz"])).write_bytes(b"damaged")
    with serving("photos", "--store", place, "--wait") as server:
        assert server.client.get(f"{server.url}/health").status_code == server.predict(jpeg()).status_code == 503
        wait_until(lambda: server.health()["problem"])
        place.symlink_to(store)
        server.takes_up(trained.second)

        store.rename(tmp_path / "away")
        wait_until(lambda: server.health()["problem"])
        assert server.predict(jpeg()).status_code == 200
        (tmp_path / "away").rename(store)
        wait_until(lambda: not server.health()["problem"])

        project.update(lambda state: state.promote(trained.first))
        wait_until(lambda: server.health()["problem"])
        assert server.predict(jpeg()).headers["Picmill-Model"] == trained.second
        assert server.log().count(f"Model {trained.second} goes on serving.") == 2


def test_an_onnx_file_is_served_without_tensorflow_or_prefect_and_may_be_replaced(trained, tmp_path):
    file, whole = tmp_path / "model.onnx", tmp_path / "whole.onnx"
    command("export", "model", "photos", whole, "--store", trained.store)
    with serving(shutil.copy(whole, file), env={"PYTHONPROFILEIMPORTTIME": "1"}) as server:
        assert server.predict(jpeg("green")).json()["label"] == "green"
        file.write_bytes(whole.read_bytes()[:5000])
        wait_until(lambda: "damaged" in (server.health()["problem"] or ""))
        assert server.predict(jpeg("green")).json()["label"] == "green"
        whole.replace(file)
        wait_until(lambda: f"Now serving model {trained.second}" in server.log())
        imported = set(re.findall(r"\| +(\w+)", server.log()))
    assert "fastapi" in imported and not imported & {"tensorflow", "keras", "prefect"}
