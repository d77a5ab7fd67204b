"""One HTTP exchange, held to a deadline, a byte cap and the allowed addresses."""

import http.client
import io
import os
import socket
import time
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from urllib3.connection import HTTPConnection, HTTPSConnection

from picmill.core.reasons import Reason, Unusable
from picmill.web.addresses import Allowed

CONNECT_SECONDS = 10
CHUNK_BYTES = 1 << 20
OPEN_HOSTS = 128  # whose connections are kept alive

# urllib3 makes the connections, so the terms of the exchange in progress reach them through the thread's context.
_deadline: ContextVar[float] = ContextVar("deadline")
_allowed: ContextVar[Allowed] = ContextVar("allowed")


class NoConnection(Unusable):
    """The host could not be connected to at all."""

    def __init__(self, detail: str) -> None:
        super().__init__(Reason.UNREACHABLE, detail, passing=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return NoConnection, (self.detail,)


@dataclass(frozen=True, slots=True)
class Reply:
    url: str
    status: int
    headers: urllib3.HTTPHeaderDict
    body: bytes  # empty unless the status is 200


def _seconds_left() -> float:
    left = _deadline.get() - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return left


class _TimedReader(io.RawIOBase):
    """A socket's own timeout starts again with every byte, so a server that drips would never meet it."""

    def __init__(self, sock: socket.socket, raw: Any) -> None:
        self._sock, self._raw = sock, raw

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._sock.settimeout(_seconds_left())
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


class _TimedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp = io.BufferedReader(_TimedReader(sock, self.fp.detach()))


class _Connection(HTTPConnection):
    response_class = _TimedResponse

    def _new_conn(self) -> socket.socket:
        """Connects to the very address that was checked, so a name cannot change its answer in between."""
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise NoConnection("the host's name does not resolve") from None
        addresses = [str(entry[4][0]) for entry in found]
        addresses = [address for address in addresses if _allowed.get().permits(self.host, self.port, address)]
        if not addresses:
            # Passing, since the user may allow the host and run again.
            raise Unusable(Reason.PRIVATE_ADDRESS, f"{self.host} is not in crawl.allow_hosts", passing=True)
        for address in addresses:
            try:
                sock = socket.create_connection((address, self.port), min(CONNECT_SECONDS, _seconds_left()))
            except OSError as error:
                problem = error.strerror or "no answer"
            else:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return sock
        raise NoConnection(f"cannot connect: {problem}")


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _SecureConnection


class Transport:
    """Sends through requests' adapter, not a session: no cookies, .netrc logins or proxies, and far less work."""

    def __init__(self, allowed: Allowed, seconds: float, per_host: int) -> None:
        self._allowed, self._seconds = allowed, seconds
        self._verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
        self._adapter = HTTPAdapter(pool_connections=OPEN_HOSTS, pool_maxsize=per_host)
        self._adapter.poolmanager.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}

    def exchange(self, url: str, headers: Mapping[str, str], max_bytes: int) -> Reply:
        request = requests.PreparedRequest()
        request.method, request.url, request.headers = "GET", url, CaseInsensitiveDict(headers)
        deadline = time.monotonic() + self._seconds
        _deadline.set(deadline)
        _allowed.set(self._allowed)
        try:
            with self._adapter.send(request, stream=True, timeout=self._seconds, verify=self._verify) as response:
                body = _read(response.raw, max_bytes) if response.status_code == 200 else b""
                return Reply(url, response.status_code, response.raw.headers, body)
        except (OSError, ValueError, urllib3.exceptions.HTTPError, http.client.HTTPException) as error:
            # The libraries' own messages hold the URL, which must stay out of logs.
            if time.monotonic() >= deadline:
                raise Unusable(Reason.TIMEOUT, f"over {self._seconds:g} s", passing=True) from None
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise NoConnection("its TLS certificate is not trusted") from None
            raise Unusable(Reason.UNREACHABLE, "the reply broke off or was garbled", passing=True) from None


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
