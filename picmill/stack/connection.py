"""Choosing the Prefect server that flows run against, with settings that hold for those flows alone."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from picmill.core import host
from picmill.core.errors import RunError, UserError
from picmill.services.discovery import running_stack
from picmill.stack.embedded import embedded_server, stop_embedded_server
from picmill.stack.settings import NO_TELEMETRY


@contextmanager
def prefect_server(or_embedded: bool = True) -> Iterator[None]:
    """The stack's or the configured server, or else an embedded one. Flows are imported inside, while that starts."""
    stack = {} if "PREFECT_API_URL" in os.environ else running_stack()
    if or_embedded and not (stack or os.environ.get("PREFECT_API_URL")):
        embedded_server()  # a head start: only Prefect, which is slow to import, knows whether a profile names a server
    with _prefect_unheard():
        from prefect import settings
        from prefect.context import FlowRunContext

        configured = settings.PREFECT_API_URL.value()
        if stack and (FlowRunContext.get() or configured != settings.Settings().api.url):
            stack = {}  # the calling program has chosen a server in its code
        chosen: dict[str, Any] = NO_TELEMETRY | stack
        if stack or configured:
            stop_embedded_server()
        elif or_embedded:
            address, password, _ = embedded_server()
            chosen |= {
                "PREFECT_API_URL": address,
                "PREFECT_API_AUTH_STRING": password,
                "PREFECT_API_REQUEST_TIMEOUT": 300,
                "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": None,
                "PREFECT_LOGGING_TO_API_ENABLED": False,
                "PREFECT_CLIENT_CSRF_SUPPORT_ENABLED": False,
            }
        else:
            raise UserError("No Prefect server is configured. Set PREFECT_API_URL, or use `picmill up`.")
        updates = {getattr(settings, name): value for name, value in chosen.items() if name.startswith("PREFECT_")}
        # The crash automation counts on these heartbeats.
        with settings.temporary_settings(updates, set_defaults={settings.PREFECT_FLOWS_HEARTBEAT_FREQUENCY: 30}):
            if stack or configured:
                _require_answer(settings.PREFECT_API_URL.value())
            yield


@host.shared
def _prefect_unheard(undo: ExitStack) -> None:
    """Failures are told once, in a sentence. Prefect's own log and tracebacks still reach its server."""
    undo.enter_context(host.working())
    root, logger, handlers = logging.root, logging.getLogger("prefect"), logging.root.handlers[:]
    with ExitStack() as importing:
        importing.callback(root.setLevel, root.level)
        importing.callback(gc.enable if gc.isenabled() else gc.disable)
        gc.disable()  # importing Prefect makes many objects that all stay alive
        from prefect import flow  # noqa: F401
    # That import takes over the root logger, and only once. Its console moves to where the program's own flows find it.
    for console in set(root.handlers) - set(handlers):
        console.addFilter(lambda record: not root.handlers)
        logger.addHandler(console)
    root.handlers = handlers
    host.add_handler(undo, logger, host.UNHEARD, propagate=False)


def _require_answer(address: str) -> None:
    import httpx
    from prefect import get_client

    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)
    except httpx.HTTPStatusError as error:
        raise UserError(
            f"The Prefect server at {address} answered {error.response.status_code}. "
            "Check PREFECT_API_URL, which ends in /api, and PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
        ) from None
    except (httpx.TransportError, RuntimeError):
        raise RunError(
            f"Cannot reach the Prefect server at {address}. Start it, or unset PREFECT_API_URL to use an embedded one."
        ) from None
