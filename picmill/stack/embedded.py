"""A private Prefect server that lives as long as the process that started it, and keeps nothing."""

import atexit
import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from picmill.core.machine import cache_folder
from picmill.stack.settings import server_settings


class Embedded(NamedTuple):
    address: str
    password: str
    process: subprocess.Popen[bytes]


def stop_embedded_server() -> None:
    if embedded_server.cache_info().currsize:
        embedded_server().process.communicate()
        embedded_server.cache_clear()


atexit.register(stop_embedded_server)


@cache
def embedded_server() -> Embedded:
    """The port listens at once, so requests wait in line while the server starts."""
    home, password = tempfile.mkdtemp(prefix="picmill-prefect-"), f"picmill:{secrets.token_urlsafe()}"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        environment |= server_settings(home, password, origin) | {
            "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
            "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
        }
        server = subprocess.Popen(
            [sys.executable, "-m", __name__, str(listener.fileno())],
            env=environment,
            cwd=home,
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C must not take the server from under the run that is stopping
        )
    return Embedded(f"{origin}/api", password, server)


def _leave_with_parent() -> None:
    """Standard input ends when the parent does, even by SIGKILL."""
    sys.stdin.read()
    shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
    os._exit(0)


async def _make_database(file: Path) -> None:
    """Prefect's migrations take seconds, so their result, an empty database, is cached."""
    import prefect

    from picmill.stack.prefect_server import create_tables

    empty = cache_folder("prefect") / f"empty-{prefect.__version__}.db"
    with suppress(FileNotFoundError):
        shutil.copyfile(empty, file)
        if _is_sound(file):
            return
        file.unlink()
    await create_tables()
    draft = empty.with_suffix(f".{os.getpid()}")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("VACUUM INTO ?", [str(draft)])
    draft.replace(empty)


def _is_sound(file: Path) -> bool:
    """To SQLite an emptied file is a sound database, but it has none of the tables."""
    try:
        with closing(sqlite3.connect(file)) as connection:
            migrated = connection.execute("SELECT 1 FROM alembic_version").fetchone()
            return bool(migrated) and connection.execute("PRAGMA quick_check").fetchone() == ("ok",)
    except sqlite3.DatabaseError:
        return False


async def _serve(descriptor: int) -> None:
    import uvicorn

    from picmill.stack.prefect_server import prefect_app

    await _make_database(Path(os.environ["PREFECT_HOME"], "prefect.db"))
    config = uvicorn.Config(prefect_app(ephemeral=True), log_level="critical", timeout_keep_alive=3600)
    await uvicorn.Server(config).serve([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    import asyncio
    import gc

    threading.Thread(target=_leave_with_parent, daemon=True).start()
    gc.set_threshold(1_000_000)  # start-up makes a great many objects and frees next to none
    asyncio.run(_serve(int(sys.argv[1])))
