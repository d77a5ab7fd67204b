"""A running `picmill serve`, the same server around a made-up model, and clients that stop part of the way."""

import http.client
import io
import json
import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from picmill.serving.access import Access
from picmill.serving.current import Current, Served
from picmill.serving.server import answering, listen, url_of
from tests.product import PICMILL, photo, wait_until

MARKUP = "<img src=x onerror=alert(1)>"  # the name of the red class


def jpeg(colour="red", seed=900):
    file = io.BytesIO()
    photo(colour, seed).save(file, "JPEG", quality=90)
    return file.getvalue()


class Server:
    def __init__(self, url, client):
        self.url, self.port, self.client = url, httpx.URL(url).port, client

    def predict(self, content=None, **options):
        return self.client.post(f"{self.url}/predict", content=content, **options)

    def health(self, **options):
        return self.client.get(f"{self.url}/health", **options).json()

    def takes_up(self, version):
        wait_until(lambda: self.health().get("version") == version)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def begin(self, length, start=b""):
        """A connection with a request's headers sent, and `start` of its body."""
        client = self.connect()
        client.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length + start)
        return client


def status_on(client):
    with client, http.client.HTTPResponse(client) as response:
        response.begin()
        return response.status


@contextmanager
def serving(*arguments, env=None):
    """Checks at the end that SIGTERM stops it cleanly."""
    with tempfile.TemporaryDirectory() as folder, httpx.Client(timeout=60) as client:
        log, scratch = Path(folder, "log"), Path(folder, "scratch")
        scratch.mkdir()
        words = [PICMILL, "serve", *map(str, arguments), "--port", "0", "--json"]
        env = os.environ | {"TMPDIR": str(scratch), "PICMILL_TOKEN": ""} | (env or {})
        with log.open("w") as errors, psutil.Popen(words, env=env, stdout=subprocess.PIPE, stderr=errors) as process:
            try:
                assert (line := process.stdout.readline()), log.read_text()
                server = Server(json.loads(line)["url"], client)
                server.process, server.started, server.log = process, json.loads(line), log.read_text
                server.folders = lambda: list(scratch.glob("picmill-*"))
                yield server
            finally:
                if process.poll() is None:
                    process.terminate()
                code = process.wait(60)
        assert (code, server.folders()) == (0, [])
        assert "Traceback" not in log.read_text()


@contextmanager
def pretending(predict):
    access, current = Access(None), Current(Served("made-up", "1", ["a", "b"], predict))
    with (
        listen("127.0.0.1", 0, access) as listener,
        answering(listener, current, access),
        httpx.Client(timeout=60) as client,
    ):
        yield Server(url_of(listener), client)
