"""Prefect's server, made quick to recover from a busy database. Run as a module with a port, it is the stack's."""

import os
import sys
import time
from collections import deque
from typing import Any

import uvicorn
from prefect.server.api.server import create_app

from picmill.stack.prefect_database import queue_writers

RECENT_SECONDS = 30


def prefect_app(ephemeral: bool) -> Any:
    """SQLite refuses a request whenever two writes collide, and a client told nothing else then sleeps 2 s."""
    queue_writers()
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
