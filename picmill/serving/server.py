"""Listening, running uvicorn beside the caller, and stopping with the requests in progress answered."""

import asyncio
import errno
import signal
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress

import uvicorn

from picmill.core.errors import RunError, UserError
from picmill.core.machine import cores
from picmill.serving import limits
from picmill.serving.access import TOKEN_VARIABLE, Access, is_loopback
from picmill.serving.app import application
from picmill.serving.connections import Connections
from picmill.serving.current import Current

_ACCEPTED_AT_ONCE = 128  # before the limit on connections sees them, so that both fit in the limit on open files
_BACKLOG = 2048


def listen(host: str, port: int, access: Access) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UserError(f"There is no port {port}. Choose one up to 65535, or 0 for any that is free.")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise UserError(f"--host '{host}' is no address. Give one such as 127.0.0.1, or 0.0.0.0 for all.") from None
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not is_loopback(str(address[0])) and not access.has_token:
        raise UserError(
            f"Other machines could reach {host}, so the server needs a token. Set {TOKEN_VARIABLE} to a secret, such "
            "as the output of `openssl rand -hex 16`, or leave out --host."
        )
    try:
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        causes = {
            errno.EADDRINUSE: f"Port {port} is busy. Stop what uses it, or choose another with --port.",
            errno.EACCES: f"This user may not listen on port {port}. Choose one above 1023 with --port.",
            errno.EADDRNOTAVAIL: f"{host} is not an address of this machine. Check --host.",
        }
        raise UserError(causes.get(error.errno or 0, f"Cannot listen on {host}: {error.strerror}.")) from None
    # Connections inherit it. Without it, an answer's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def answering(listener: socket.socket, current: Current, access: Access) -> Iterator[Future[None]]:
    """Answers on other threads until the block ends. The future is done before then only if the server has failed."""
    connections = Connections()
    count = cores() + 1  # the spare one has a picture ready when the network finishes another
    with ThreadPoolExecutor(count, "picmill-answer") as threads, ThreadPoolExecutor(1, "picmill-http") as loop:
        config = uvicorn.Config(
            application(current, access, connections, threads),
            http=connections.protocol(),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_ACCEPTED_AT_ONCE,
            timeout_keep_alive=limits.IDLE_SECONDS,
            timeout_graceful_shutdown=limits.STOP_SECONDS,
        )
        server = uvicorn.Server(config)

        async def run() -> None:
            closing = asyncio.create_task(connections.close_idle())
            await server.serve([listener])
            closing.cancel()

        running = loop.submit(asyncio.run, run())
        try:
            while not server.started:
                if wait([running], 0.01).done:
                    raise RunError(f"The server did not start: {running.exception()}")
            listener.listen(_BACKLOG)  # asyncio has one setting for both
            yield running
        finally:
            server.should_exit = True
            try:
                running.result()
            finally:
                server.force_exit = True  # after a second Ctrl-C


@contextmanager
def until_interrupted() -> Iterator[None]:
    """Ctrl-C, SIGTERM and a closed terminal each end the block in good order."""
    with ExitStack() as undo, suppress(KeyboardInterrupt):
        if threading.current_thread() is threading.main_thread():
            for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if (ending, signal.getsignal(ending)) != (signal.SIGHUP, signal.SIG_IGN):  # as under nohup
                    undo.callback(signal.signal, ending, signal.signal(ending, signal.default_int_handler))
        yield
