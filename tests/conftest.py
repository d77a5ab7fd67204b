import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from tests.product import Minio

SAMPLES = Path(os.environ.get("PICMILL_SAMPLE_DATA") or Path(__file__).parents[2] / "shared" / "data")

os.environ.update(AWS_EC2_METADATA_DISABLED="true", DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
for variable in ("PICMILL_STORE", "PREFECT_API_URL"):
    os.environ.pop(variable, None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """Unpacks a real sample set by name, or skips the test when the sets are absent."""
    root = tmp_path_factory.mktemp("samples")

    def unpack(name):
        if not SAMPLES.is_dir():
            pytest.skip("the sample data sets are absent")
        if not (root / name).exists():
            subprocess.run([sys.executable, SAMPLES / "unpack", root, name], check=True, capture_output=True)
        return root / name

    return unpack


@pytest.fixture
def yunet(monkeypatch):
    model = SAMPLES / "face_detection_yunet_2023mar.onnx"
    if not model.exists():
        pytest.skip("the YuNet file is absent")
    monkeypatch.setenv("PICMILL_FACE_MODEL", str(model))
    return model


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        if os.environ.get("CI"):
            pytest.fail("CI must install Chromium")
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        launched = playwright.chromium.launch(executable_path=chromium, args=[*quiet, only_loopback])
        yield launched
        launched.close()


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def s3(minio_server, monkeypatch):
    """The address of an empty store in a real MinIO."""
    for name, value in minio_server.variables.items():
        monkeypatch.setenv(name, value)
    return f"s3://tests/{uuid.uuid4().hex}"


@pytest.fixture(params=["folder", "s3"])
def store_url(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else str(tmp_path / "store")
