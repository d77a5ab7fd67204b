"""The open connections. uvicorn alone would wait for good for headers, and for the rest of a refused body."""

import asyncio
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from uvicorn.protocols.http.h11_impl import H11Protocol

from picmill.serving import limits

Peer = tuple[str, int]


class Connections:
    """Only the event loop changes it."""

    def __init__(self) -> None:
        self._open: dict[Peer, asyncio.Transport] = {}
        self._quiet: dict[Peer, float] = {}  # since when each has kept the server waiting, the longest first
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = limits.CONNECTIONS if files < 0 else min(limits.CONNECTIONS, files * 3 // 4)

    def protocol(self) -> type[asyncio.Protocol]:
        connections = self

        class Counted(H11Protocol):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                super().connection_made(cast(asyncio.Transport, transport))
                self._peer = (transport.get_extra_info("peername") or ("", id(self)))[:2]
                connections._add(self._peer, cast(asyncio.Transport, transport))

            def connection_lost(self, exc: Exception | None) -> None:
                connections._remove(self._peer)
                super().connection_lost(exc)

        return Counted

    def is_open(self, peer: Peer) -> bool:
        return peer in self._open

    def heard(self, peer: Peer) -> None:
        if peer in self._open:
            self._quiet.pop(peer, None)
            self._quiet[peer] = time.monotonic()

    @contextmanager
    def answering(self, peer: Peer) -> Iterator[None]:
        """Meanwhile it is the client that waits."""
        self._quiet.pop(peer, None)
        try:
            yield
        finally:
            self.heard(peer)

    async def close_idle(self) -> None:
        while True:
            await asyncio.sleep(1)
            before = time.monotonic() - limits.IDLE_SECONDS
            for peer in [peer for peer, since in self._quiet.items() if since < before]:
                self._close(peer)

    def _add(self, peer: Peer, transport: asyncio.Transport) -> None:
        self._open[peer] = transport
        self.heard(peer)
        if len(self._open) > self._most:
            self._close(next(iter(self._quiet)))

    def _close(self, peer: Peer) -> None:
        self._open[peer].abort()
        self._remove(peer)

    def _remove(self, peer: Peer) -> None:
        self._open.pop(peer, None)
        self._quiet.pop(peer, None)
