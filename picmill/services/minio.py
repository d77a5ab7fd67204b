"""MinIO: finding or installing it, and the settings that keep it on loopback and silent."""

import asyncio
import logging
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from picmill.core.errors import RunError
from picmill.core.machine import cache_folder

log = logging.getLogger(__name__)


def minio_program() -> str:
    """The `minio` on PATH, or else conda-forge's build, installed once and again if it is damaged."""
    if found := shutil.which("minio"):
        return found
    folder = cache_folder("minio")
    program = folder / "prefix" / "bin" / "minio"
    with FileLock(folder / "lock"):
        if not _starts(program):
            log.info("Installing MinIO from conda-forge into %s.", folder)
            # The installer trusts what it finds, and the package's copy is a hard link to the damaged file.
            for part in ("prefix", "packages"):
                shutil.rmtree(folder / part, ignore_errors=True)
            try:
                asyncio.run(_install(folder))
            except Exception as error:  # rattler's errors share no base class
                raise RunError(f"Cannot install MinIO from conda-forge: {error}. Put a `minio` on PATH.") from None
    return str(program)


def _starts(program: Path) -> bool:
    try:
        return subprocess.run([program, "--version"], capture_output=True).returncode == 0
    except OSError:
        return False


async def _install(folder: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], ["minio-server"], virtual_packages=VirtualPackage.detect())
    await install(records, folder / "prefix", cache_dir=folder / "packages", show_progress=False)


def minio_command(data: Path, port: int) -> list[str]:
    return [minio_program(), "server", str(data), "--address", f"127.0.0.1:{port}", "--quiet"]


def minio_settings(user: str, password: str, port: int) -> dict[str, str]:
    return {
        "MINIO_ROOT_USER": user,
        "MINIO_ROOT_PASSWORD": password,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_API_CORS_ALLOW_ORIGIN": f"http://127.0.0.1:{port}",
    }


def client_settings(user: str, password: str, port: int) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": user,
        "AWS_SECRET_ACCESS_KEY": password,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
