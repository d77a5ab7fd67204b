"""Another OpenCV wheel, or a Prefect Cloud plan without process pools, gives a cause and a remedy."""

import json
import os

import pytest
from prefect.client.orchestration import SyncPrefectClient

from picmill.core.errors import RunError, UserError
from picmill.images import detectors
from picmill.recipe.pictures import Faces
from picmill.stack.registering.registration import _create_pools
from tests.product import command, write_photos
from tests.servers import Request, Site, served, status

JSON = {"Content-Type": "application/json"}
WHEELS = {
    "libGL.so.1": "raise ImportError('libGL.so.1: cannot open shared object file: No such file or directory')",
    "gapi_wip": "raise AttributeError(\"module 'cv2' has no attribute 'gapi_wip_gst_GStreamerPipeline'\")",
    "version 4.10.0": "__version__ = '4.10.0'",
    "lost its files": "",
}


@pytest.mark.parametrize("symptom", WHEELS)
def test_another_opencv_wheel_is_named_with_the_remedy(tmp_path, symptom):
    (tmp_path / "cv2.py").write_text(WHEELS[symptom])
    (tmp_path / "opencv_python-4.10.dist-info").mkdir()
    (tmp_path / "opencv_python-4.10.dist-info/METADATA").write_text("Name: opencv-python\nVersion: 4.10\n")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    photos = write_photos(tmp_path / "photos", 1)
    told = command("build", photos, code=2, cwd=tmp_path, env={"PYTHONPATH": path}).stderr
    assert symptom in told
    assert "`pip uninstall opencv-python opencv-contrib-python-headless`" in told


def test_a_wheel_without_haar_cascades_is_explained(monkeypatch):
    monkeypatch.delattr(detectors.cv2, "CascadeClassifier")
    with pytest.raises(UserError, match="no Haar cascades.*pip install opencv-contrib-python-headless"):
        detectors.Haar(Faces(detector="haar"))


@pytest.fixture
def cloud(monkeypatch):
    def post(request):
        request.rfile.read(int(request.headers.get("Content-Length", 0)))
        request.do_GET()

    monkeypatch.setattr(Request, "do_POST", post, raising=False)
    with Site({f"/api/{kind}/filter": served(b"[]", JSON) for kind in ("flows", "work_pools")}) as site:
        site.routes["/api/csrf-token"] = status(422, JSON, b'{"detail": "CSRF protection is disabled."}')
        yield site


def refusal(code, detail):
    return status(code, JSON, json.dumps({"detail": detail}).encode())


def test_a_plan_without_process_pools_is_explained(cloud, tmp_path):
    cloud.routes["/api/work_pools/"] = refusal(403, "Your plan does not support hybrid or push work pools.")
    settings = {"PREFECT_API_URL": cloud.url("/api"), "PREFECT_HOME": str(tmp_path)}
    told = command("deploy", code=2, cwd=tmp_path, env=settings).stderr
    assert "403: Your plan does not support hybrid" in told
    assert "`picmill up`" in told


@pytest.mark.parametrize(
    ("answer", "kind", "message"),
    [
        (refusal(403, "You have reached the maximum number of work pools."), UserError, "maximum number.*plan"),
        (status(500), RunError, "500.*Try again"),
    ],
)
def test_other_refusals_of_a_pool_are_explained(cloud, answer, kind, message):
    cloud.routes["/api/work_pools/"] = answer
    with SyncPrefectClient(cloud.url("/api")) as client, pytest.raises(kind, match=message):
        _create_pools(client)
