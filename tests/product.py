"""The product as a user meets it: the command, folders of pictures, and a MinIO to store them in."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import boto3
import numpy as np
from PIL import Image, ImageDraw

from picmill.services.minio import client_settings, minio_command, minio_settings

PICMILL = str(Path(sys.executable).with_name("picmill"))
COLOURS = {"red": (200, 50, 40), "blue": (40, 70, 200), "green": (40, 170, 60)}


def command(*arguments, code=0, cwd=None, env=None, input=""):
    done = subprocess.run(
        [PICMILL, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | (env or {}),
        input=input,
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def as_json(*arguments, **options):
    return json.loads(command(*arguments, "--json", **options).stdout)


def photo(colour, seed, side=96):
    """Random shapes in shades of one colour: easy to classify, and never a copy of another seed's."""
    chance = np.random.default_rng([seed, *COLOURS[colour]])
    picture = Image.new("RGB", (side, side), COLOURS[colour])
    draw = ImageDraw.Draw(picture)
    for _ in range(30):
        shade = tuple(int(value) for value in np.clip(COLOURS[colour] + chance.integers(-70, 70, 1), 0, 255))
        corner = chance.integers(0, side, 2)
        draw.polygon([tuple(map(int, corner + chance.integers(-side // 4, side // 4, 2))) for _ in range(3)], shade)
    return picture


def write_photos(folder, count=40, start=0, colours=("red", "blue")):
    for colour in colours:
        (folder / colour).mkdir(parents=True, exist_ok=True)
        for seed in range(start, start + count):
            photo(colour, seed).save(folder / colour / f"{seed}.jpg", quality=90)
    return folder


def recipe_for(folder, **sections):
    return {
        "name": "photos",
        "sources": [{"kind": "folder", "path": str(folder)}],
        "model": {"preset": "fast"},
    } | sections


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.2)
    return found


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Minio:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.variables = client_settings("tester", "tester-password", self.port)

    def start(self):
        settings = os.environ | minio_settings("tester", "tester-password", self.port)
        self.process = subprocess.Popen(minio_command(self.folder, self.port), env=settings, stdout=subprocess.DEVNULL)
        wait_until(lambda: listens(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        session = boto3.Session("tester", "tester-password", region_name="us-east-1")
        session.client("s3", endpoint_url=self.variables["AWS_ENDPOINT_URL"]).create_bucket(Bucket="tests")
        return self

    def __exit__(self, *error):
        self.stop()
