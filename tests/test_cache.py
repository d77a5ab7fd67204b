"""Whatever is cached is made again when its files are emptied, cut short or deleted and its folders stay."""

import os
import sqlite3
from contextlib import closing

import httpx
import numpy as np
import prefect
import pytest

from picmill.core.hashing import sha256
from picmill.images import detectors
from picmill.models import catalog
from picmill.models.backbones import features
from picmill.services import minio
from picmill.stack import embedded
from tests.models.drawn import plan_for, shapes
from tests.models.hub import imitated_hub, transformer

DAMAGE = {
    "emptied": lambda file: os.truncate(file, 0),
    "cut": lambda file: os.truncate(file, file.stat().st_size // 2),
    "deleted": os.unlink,
}
every_damage = pytest.mark.parametrize("how", DAMAGE)


def damage(folder, how, pattern="*"):
    files = [file for file in folder.rglob(pattern) if file.is_file() and not file.is_symlink()]
    assert files
    for file in files:
        DAMAGE[how](file)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with imitated_hub(monkeypatch, tmp_path) as hub:
        yield hub


def test_a_backbone_is_downloaded_converted_and_compiled_again(hub, tmp_path):
    def embedded_anew():
        features._extractors.clear()
        return features.extractor(plan_for(size=42)).embed(shapes(2).pictures, exact=True)

    hub.push(transformer("dinov2"), catalog.BACKBONES["dinov2-small"].revision)
    before = embedded_anew()
    cases = [(how, "*") for how in DAMAGE] + [("emptied", name) for name in ("*.keras", "model.bin", "*.blob")]
    for how, pattern in cases:
        damage(tmp_path, how, pattern)
        assert np.array_equal(embedded_anew(), before), (how, pattern)
        assert features.extractor(plan_for(size=42)).file.stat().st_size


@every_damage
def test_the_face_detector_is_downloaded_again(hub, tmp_path, monkeypatch, how):
    monkeypatch.delenv("PICMILL_FACE_MODEL", raising=False)
    monkeypatch.setattr(detectors, "YUNET_SHA256", sha256(b"weights"))
    hub.push({detectors.YUNET_FILE: b"weights"}, detectors.YUNET_REVISION)
    detectors.yunet_model()
    damage(tmp_path, how)
    assert detectors.yunet_model() == b"weights"


@every_damage
def test_minio_is_installed_again(tmp_path, monkeypatch, how):
    script, installs = "#!/bin/sh\nif true; then echo an imitation of MinIO; fi\n", []

    async def install(folder):
        """Like the real installer, it trusts a package that it has unpacked before."""
        installs.append(folder)
        package, program = folder / "packages/minio", folder / "prefix/bin/minio"
        if not package.parent.exists():
            package.parent.mkdir()
            package.write_text(script)
            package.chmod(0o755)
        program.parent.mkdir(parents=True)
        program.hardlink_to(package)

    monkeypatch.setenv("PICMILL_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(minio, "_install", install)
    minio.minio_program()
    damage(tmp_path, how)
    assert minio.minio_program() == minio.minio_program()
    assert (tmp_path / "minio/prefix/bin/minio").read_text() == script
    assert len(installs) == 2


def test_the_empty_prefect_database_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("PICMILL_CACHE", str(tmp_path))
    cached = tmp_path / "prefect" / f"empty-{prefect.__version__}.db"
    cached.parent.mkdir()
    cached.touch()
    address, password, process = embedded.embedded_server.__wrapped__()
    with process:
        answer = httpx.post(f"{address}/flows/count", auth=tuple(password.split(":")), timeout=200, trust_env=False)
    assert answer.json() == 0
    with closing(sqlite3.connect(cached)) as connection:
        assert connection.execute("SELECT count(*) FROM flow").fetchone() == (0,)
    assert embedded._is_sound(cached)
    damage(tmp_path, "cut")
    assert not embedded._is_sound(cached)
