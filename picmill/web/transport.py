"""One HTTP exchange, held to a deadline, a byte cap and the allowed addresses.

The guard hangs on no hook. urllib3 is only ever given an address that has been checked, never a name to resolve, so
however it connects or reconnects, it can reach no other.
"""

import http.client
import io
import os
import socket
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import certifi
import requests
import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from picmill.core.reasons import Reason, Unusable
from picmill.web.addresses import Allowed

CONNECT_SECONDS = 10
CHUNK_BYTES = 1 << 20
OPEN_HOSTS = 128  # whose connections are kept alive
PORTS = {"http": 80, "https": 443}


class NoConnection(Unusable):
    """The host could not be connected to at all."""

    def __init__(self, detail: str) -> None:
        super().__init__(Reason.UNREACHABLE, detail, passing=True)


@dataclass(frozen=True, slots=True)
class Reply:
    url: str
    status: int
    headers: urllib3.HTTPHeaderDict
    body: bytes  # empty unless the status is 200


class _TimedReader(io.RawIOBase):
    """A socket's own timeout starts again with every byte, so a server that drips would never meet it."""

    def __init__(self, sock: socket.socket, raw: Any, deadline: float) -> None:
        self._sock, self._raw, self._deadline = sock, raw, deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._sock.settimeout(left)
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


def _timed_response(deadline: float, sock: socket.socket, *args: Any, **options: Any) -> http.client.HTTPResponse:
    response = http.client.HTTPResponse(sock, *args, **options)
    response.fp = io.BufferedReader(_TimedReader(sock, response.fp.detach(), deadline))
    return response


class _Idle(list[HTTPConnection]):
    """One origin's connections between exchanges. A host's turns limit how many there are."""

    def take(self) -> HTTPConnection | None:
        with suppress(IndexError):
            while not (connection := self.pop()).is_connected:
                connection.close()
            return connection
        return None

    def __del__(self) -> None:
        for connection in self:
            connection.close()


class Transport:
    """Bare connections, not a session: no cookies, .netrc logins or proxies, and far less work."""

    def __init__(self, allowed: Allowed, seconds: float) -> None:
        self._allowed, self._seconds = allowed, seconds
        trusted = os.environ.get("REQUESTS_CA_BUNDLE") or certifi.where()
        self._trust: dict[str, Any] = {"ca_cert_dir" if Path(trusted).is_dir() else "ca_certs": trusted}
        self._idle = lru_cache(OPEN_HOSTS)(lambda *origin: _Idle())

    def exchange(self, url: str, headers: Mapping[str, str], max_bytes: int) -> Reply:
        """`url` has been through `normalise`."""
        deadline = time.monotonic() + self._seconds
        parts = urlsplit(url)
        name, port = str(parts.hostname).rstrip("."), parts.port or PORTS[parts.scheme]
        host = (f"[{name}]" if ":" in name else name) + ("" if port == PORTS[parts.scheme] else f":{port}")
        target = f"{parts.path}?{parts.query}" if parts.query else parts.path
        idle = self._idle(parts.scheme, name, port)
        try:
            with ExitStack() as unless_read:
                connection: Any = idle.take() or self._connect(parts.scheme, name, port, deadline)
                unless_read.callback(connection.close)
                connection.timeout, connection.response_class = self._seconds, partial(_timed_response, deadline)
                connection.request("GET", target, headers={"Host": host, **headers}, preload_content=False)
                with connection.getresponse() as response:
                    body = _read(response, max_bytes) if response.status == 200 else b""
                if response.status == 200:
                    unless_read.pop_all()
                    idle.append(connection)
                return Reply(url, response.status, response.headers, body)
        except (OSError, ValueError, urllib3.exceptions.HTTPError, http.client.HTTPException) as error:
            # The libraries' own messages hold the URL, which must stay out of logs.
            if time.monotonic() >= deadline:
                raise Unusable(Reason.TIMEOUT, f"over {self._seconds:g} s", passing=True) from None
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise NoConnection("its TLS certificate is not trusted") from None
            raise Unusable(Reason.UNREACHABLE, "the reply broke off or was garbled", passing=True) from None

    def _connect(self, scheme: str, name: str, port: int, deadline: float) -> HTTPConnection:
        """Connects to the very address that was checked, so a name cannot change its answer in between."""
        try:
            found = [str(entry[4][0]) for entry in socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)]
        except (OSError, UnicodeError):
            raise NoConnection("the host's name does not resolve") from None
        addresses = [address for address in found if self._allowed.permits(name, port, address)]
        if not addresses:
            # Passing, since the user may allow the host and run again.
            raise Unusable(Reason.PRIVATE_ADDRESS, f"{name} is not in crawl.allow_hosts", passing=True)
        secure = partial(HTTPSConnection, server_hostname=name, cert_reqs="CERT_REQUIRED", **self._trust)
        for address in addresses:
            seconds = min(CONNECT_SECONDS, max(deadline - time.monotonic(), 1e-3))
            connection = (secure if scheme == "https" else HTTPConnection)(host=address, port=port, timeout=seconds)
            try:
                connection.connect()
                return connection
            except (urllib3.exceptions.NewConnectionError, urllib3.exceptions.ConnectTimeoutError) as error:
                problem = getattr(error.__cause__, "strerror", None) or "no answer"
        raise NoConnection(f"cannot connect: {problem}")


def normalise(url: str) -> str:
    """The URL as it goes on the wire."""
    request = requests.PreparedRequest()
    try:
        request.prepare_url(url.partition("#")[0], None)
    except ValueError:
        raise Unusable(Reason.BAD_URL) from None
    return str(request.url)


def _read(raw: urllib3.HTTPResponse, max_bytes: int) -> bytes:
    chunks, size = [], 0
    if (raw.length_remaining or 0) <= max_bytes:
        for chunk in raw.stream(CHUNK_BYTES, decode_content=True):
            chunks.append(chunk)
            size += len(chunk)
            if size > max_bytes:
                break
        else:
            return b"".join(chunks)
    raise Unusable(Reason.TOO_LARGE, f"over {max_bytes:,} bytes")
