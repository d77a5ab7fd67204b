"""Choosing the Prefect server that a command's flows run against."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from picmill.core.errors import RunError, UserError
from picmill.stack.embedded import embedded_server, stop_embedded_server
from picmill.stack.settings import NO_TELEMETRY


@contextmanager
def prefect_server() -> Iterator[None]:
    """The configured server, or else an embedded one. Flows are imported inside, while that one starts."""
    if not os.environ.get("PREFECT_API_URL"):
        embedded_server()  # a head start: only Prefect, which is slow to import, knows whether a profile names a server
    with _collector_paused():
        configured = configured_server()
    if configured:
        stop_embedded_server()
        yield
        return
    from prefect import settings

    address, password, _ = embedded_server()
    chosen: dict[Any, Any] = {
        settings.PREFECT_API_URL: address,
        settings.PREFECT_API_AUTH_STRING: password,
        settings.PREFECT_API_REQUEST_TIMEOUT: 300,
        settings.PREFECT_FLOWS_HEARTBEAT_FREQUENCY: None,
        settings.PREFECT_LOGGING_TO_API_ENABLED: False,
        settings.PREFECT_CLIENT_CSRF_SUPPORT_ENABLED: False,
    }
    with settings.temporary_settings(chosen):
        yield


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Importing Prefect makes many objects that all stay alive."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def configured_server() -> bool:
    """Whether Prefect's settings name a server. One that does not answer is an error."""
    os.environ.update(NO_TELEMETRY)
    os.environ.setdefault("PREFECT_FLOWS_HEARTBEAT_FREQUENCY", "30")  # what the crash automation counts on
    import httpx
    from prefect.client.orchestration import get_client
    from prefect.settings import PREFECT_API_URL

    address = PREFECT_API_URL.value()
    if not address:
        return False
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
    return True
