import pytest

from tests.store.proxy import Proxy


@pytest.fixture
def proxy(s3, minio_server, monkeypatch):
    """Stands between picmill and the store `s3`."""
    with Proxy(minio_server.port) as running:
        monkeypatch.setenv("AWS_ENDPOINT_URL", running.url)
        yield running
