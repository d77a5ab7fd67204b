"""What `picmill serve` answers, and to whom."""

import io
import json
import signal
import struct
import threading
import zlib

import httpx
import numpy as np
import pytest
from PIL import Image

import picmill
from picmill.images.decode import MAX_BYTES
from picmill.inference.model import Answer
from picmill.serving import limits
from picmill.serving.schema import Failure, Prediction
from tests.product import command, listens, wait_until
from tests.serving.running import MARKUP, jpeg, serving, status_on


def test_a_picture_is_answered_like_a_line_of_predict_however_it_is_sent(server, trained, tmp_path):
    (tmp_path / "new.jpg").write_bytes(picture := jpeg())
    line = json.loads(command("predict", "photos", tmp_path / "new.jpg", "--store", trained.store, "--json").stdout)
    assert line["label"] == MARKUP
    kinds = ["image/jpeg", "application/x-www-form-urlencoded", "application/json", "multipart/form-data"]
    bodies = [server.predict(picture, headers={"Content-Type": kind}) for kind in kinds]
    bodies += [server.predict(picture), server.predict(iter([picture[:99], picture[99:]]))]
    bodies += [server.predict(files={"nameless": (None, picture)})]
    assert [response.json() for response in bodies] == [line | {"source": "upload"}] * len(bodies)
    form = server.predict(files={"anything": ("été; 1.jpg", picture)}, data={"note": "--"})
    assert form.json() == line | {"source": "été; 1.jpg"}
    assert form.headers["Picmill-Model"] == trained.second == server.started["version"]


def test_what_cannot_be_answered_gets_a_status_and_a_reason(server):
    header = b"IHDR" + struct.pack(">2I5B", 30_000, 30_000, 8, 2, 0, 0, 0)
    huge = b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    for response, status, words in [
        (server.predict(b"words"), 422, "not_image:"),
        (server.predict(jpeg()[:900]), 422, "corrupt:"),
        (server.predict(huge), 413, "too_large:"),
        (server.predict(b""), 400, "empty"),
        (server.predict(files={"a": ("a.jpg", jpeg()), "b": ("b.jpg", jpeg())}), 400, "holds 2"),
        (server.predict(b"--x--", headers=form), 400, "holds 0"),
        (server.predict(b"--x\r\n\r\n" + jpeg(), headers=form), 400, "cut short"),
        (server.predict(b"--x\r\n\r\n\r\n" * 500, headers=form), 400, "fields"),
        (server.client.get(f"{server.url}/predict"), 405, "POST /predict"),
    ]:
        assert response.status_code == status and words in response.json()["error"], response.text


def test_a_path_or_an_address_is_only_ever_text(server, tmp_path):
    (path := tmp_path / "private.jpg").write_bytes(jpeg())
    for named in (str(path), path.as_uri(), f"{server.url}/health"):
        asked = [{"content": named}, {"json": {"url": named}}, {"files": {"file": (named, b"?")}}]
        assert [server.predict(**each).json()["error"].partition(":")[0] for each in asked] == ["not_image"] * 3


def test_a_body_over_the_limit_is_refused_by_its_header_or_as_it_arrives(server):
    assert limits.BODY_BYTES > MAX_BYTES
    assert status_on(server.begin(limits.BODY_BYTES + 1)) == 413
    chunked = server.predict(bytes(1 << 20) for _ in range((limits.BODY_BYTES >> 20) + 1))
    assert chunked.status_code == 413 and "65 MiB" in chunked.json()["error"]
    assert server.predict(jpeg()).status_code == 200


def test_health_counts_unfamiliar_pictures(server, trained):
    noise, before = io.BytesIO(), server.health()["unfamiliar"]["overall"]
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)).save(noise, "PNG")
    answers = [server.predict(each).json().get("unfamiliar") for each in (noise.getvalue(), jpeg("blue", 1), b"?")]
    assert answers == [True, False, None]
    health, pictures, unfamiliar = server.health(), before["pictures"] + 2, before["unfamiliar"] + 1
    assert (health["status"], health["model"], health["version"]) == ("ok", "photos", trained.second)
    expected = {"pictures": pictures, "unfamiliar": unfamiliar, "share": unfamiliar / pictures}
    assert health["unfamiliar"] == {"overall": expected, "recent": expected}


def test_openapi_names_every_key_of_an_answer():
    from_files = {"copy", "explanation", "region", "similar"}
    assert {*Prediction.model_fields, *Failure.model_fields} == set(Answer.__annotations__) - from_files


def test_with_no_token_other_sites_are_refused(server):
    assert {each.laddr.ip for each in server.process.net_connections()} == {"127.0.0.1"}
    for origin in ("http://other.test", "null", "http://127.0.0.1:1"):
        assert server.predict(jpeg(), headers={"Origin": origin}).status_code == 403
    for host in ("other.test", "127.0.0.1.other.test", f"localhost.other.test:{server.port}"):
        assert set(server.health(headers={"Host": host, "Origin": f"http://{host}"})) == {"error"}
    for host in ("localhost:9", "[::1]:9", "127.0.0.1"):
        assert server.predict(jpeg(), headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_a_token_is_checked_before_the_body_and_guards_the_details(guarded):
    assert status_on(guarded.begin(1000)) == 401
    for wrong in ("Bearer open", f"Basic {guarded.token}", guarded.token, b"Bearer \xff"):
        assert guarded.predict(jpeg(), headers={"Authorization": wrong}).status_code == 401
        assert set(guarded.health(headers={"Authorization": wrong})) == {"error"}
    right = {"Authorization": f"Bearer {guarded.token}", "Host": "models.test"}
    assert guarded.predict(jpeg(), headers=right).status_code == 200
    assert guarded.health() == {"status": "ok"}
    assert guarded.health(headers=right)["model"] == "photos"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["photos", "--host", "0.0.0.0"], "PICMILL_TOKEN"),
        (["photos", "--port", "BUSY"], "is busy"),
        (["other", "--port", 0], "no project other"),
    ],
)
def test_it_says_why_it_cannot_start(server, trained, arguments, words):
    arguments = [server.port if each == "BUSY" else each for each in arguments]
    assert words in command("serve", *arguments, "--store", trained.store, env={"PICMILL_TOKEN": ""}, code=2).stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_stopping_finishes_the_request_in_progress(trained, ending):
    with serving("photos", "--store", trained.store) as server, server.connect() as client:
        head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
        client.sendall(head % len(jpeg()))
        assert client.recv(100).startswith(b"HTTP/1.1 100") and server.folders()
        server.process.send_signal(ending)
        wait_until(lambda: not listens(server.port))
        client.sendall(jpeg())
        assert status_on(client) == 200
        server.process.wait(60)


def test_python_serves_from_a_thread_until_it_is_stopped(trained):
    started, stop = {}, threading.Event()
    options = {"store": trained.store, "port": 0, "token": "word", "ready": started.update, "stop": stop}
    thread = threading.Thread(target=picmill.serve, args=["photos"], kwargs=options)
    thread.start()
    try:
        url = httpx.URL(wait_until(lambda: started.get("url")))
        answer = httpx.post(url.join("predict"), content=jpeg("blue"), headers={"Authorization": "Bearer word"})
    finally:
        stop.set()
        thread.join()
    assert answer.json()["label"] == "blue" and not listens(url.port)
