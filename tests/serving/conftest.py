import shutil
from types import SimpleNamespace

import pytest

from tests.product import as_json, write_photos
from tests.serving.running import MARKUP, serving


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The project `photos`, whose first model knows two classes and whose current one knows three."""
    home, versions = tmp_path_factory.mktemp("trained"), []
    write_photos(home / "photos", 30)
    (home / "photos/red").rename(home / "photos" / MARKUP)
    for _ in range(2):
        as_json("run", "photos", "--preset", "fast", cwd=home)
        versions.append(as_json("status", "photos", cwd=home)["current"])
        write_photos(home / "photos", 30, colours=["green"])
    assert versions[0] != versions[1]
    return SimpleNamespace(store=home / ".picmill", first=versions[0], second=versions[1])


@pytest.fixture
def store(trained, tmp_path):
    """A copy to change."""
    return shutil.copytree(trained.store, tmp_path / "store")


@pytest.fixture(scope="module")
def server(trained):
    with serving("photos", "--store", trained.store) as running:
        yield running


@pytest.fixture(scope="module")
def guarded(trained):
    with serving("photos", "--store", trained.store, env={"PICMILL_TOKEN": "open-sesame"}) as running:
        running.token = "open-sesame"
        yield running
        assert running.token not in running.log()
