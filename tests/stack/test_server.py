import subprocess
import sys

# In a process of its own, since Prefect keeps one app for each set of settings.
PROGRAM = """
from starlette.responses import Response
from starlette.routing import Route
from starlette.testclient import TestClient
from picmill.stack.prefect_server import prefect_app
app = prefect_app(ephemeral=True)
app.router.routes.insert(0, Route("/busy", lambda request: Response(status_code=503)))
client = TestClient(app)
print(client.get("/api/health").headers.get("Retry-After"))
print(*(client.get("/busy").headers["Retry-After"] for _ in range(6)))
"""


def test_a_busy_server_asks_for_a_short_wait_then_longer_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    healthy, busy = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).splitlines()
    assert healthy == "None"
    assert busy.split() == ["0.1", "0.4", "1.6", "6.4", "25.6", "25.6"]
