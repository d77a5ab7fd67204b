"""Prefect's server, made to cope with a busy SQLite. Run as a module with a port, it is the stack's.

Prefect promises nothing about `prefect.server`, so only this module imports it. Tests cover each use.
"""

import os
import sys
import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from prefect.server.api.server import create_app
from prefect.server.database import provide_database_interface
from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import set_database_config
from prefect.settings import PREFECT_API_DATABASE_CONNECTION_URL

RECENT_SECONDS = 30


class _WaitingWriters(AioSqliteConfiguration):
    @asynccontextmanager
    async def begin_transaction(self, session: Any, with_for_update: bool = False) -> AsyncGenerator[Any, None]:
        """Take the write lock at the start, the only moment when SQLite waits for it.

        Prefect's transactions often read and then write, and SQLite refuses that write at once if another came between.
        """
        async with super().begin_transaction(session, with_for_update=True) as transaction:
            yield transaction


set_database_config(_WaitingWriters(connection_url=PREFECT_API_DATABASE_CONNECTION_URL.value()))


async def create_tables() -> None:
    await provide_database_interface().create_db()


def prefect_app(ephemeral: bool) -> Any:
    """SQLite refuses a request whenever two writes collide, and a client told nothing else then sleeps 2 s."""
    app = create_app(ephemeral=ephemeral)
    refusals: deque[float] = deque(maxlen=4)

    @app.middleware("http")
    async def say_when_to_retry(request: Any, answer: Any) -> Any:
        response = await answer(request)
        if response.status_code == 503:
            now = time.monotonic()
            response.headers["Retry-After"] = str(0.1 * 4 ** sum(now - at < RECENT_SECONDS for at in refusals))
            refusals.append(now)
        return response

    return app


def stack_app() -> Any:
    from picmill.stack.report_route import report_route  # the embedded server starts sooner without it

    app = prefect_app(ephemeral=False)
    # First, because the UI is mounted at the root and answers every path.
    app.router.routes.insert(0, report_route(os.environ["PREFECT_SERVER_API_AUTH_STRING"]))
    return app


if __name__ == "__main__":
    uvicorn.run(stack_app(), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
