"""SQLite for Prefect's server, set up so that writers wait their turn and are not refused."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import Any

from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import set_database_config
from prefect.settings import PREFECT_API_DATABASE_CONNECTION_URL


class _WaitingWriters(AioSqliteConfiguration):
    @asynccontextmanager
    async def begin_transaction(self, session: Any, with_for_update: bool = False) -> AsyncGenerator[Any, None]:
        """Take the write lock at the start, the only moment when SQLite waits for it.

        Prefect's transactions often read and then write, and SQLite refuses that write at once if another came between.
        """
        async with super().begin_transaction(session, with_for_update=True) as transaction:
            yield transaction


def queue_writers() -> None:
    """Call this before the server first opens its database."""
    set_database_config(_WaitingWriters(connection_url=PREFECT_API_DATABASE_CONNECTION_URL.value()))
