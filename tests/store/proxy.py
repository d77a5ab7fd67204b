"""A loopback proxy that misbehaves in front of a real MinIO.

with Proxy(minio.port) as proxy:  # point AWS_ENDPOINT_URL at proxy.url
    proxy.fault = lambda method, path, headers: "lose_reply" if "If-Match" in headers else None

`fault` is called before each request goes on, from that request's thread. It returns None, or one of these:

lose_reply         MinIO does the work, and the connection closes with no reply
stall_reply        MinIO does the work, and no reply ever comes
cut_body           the connection closes halfway through the reply's body
stall_body         the reply stops halfway through its body
drop               the connection closes, and MinIO sees nothing
stall              no reply ever comes, and MinIO sees nothing
ignore_conditions  MinIO gets the request without If-Match and If-None-Match
hide_missing       a 404 becomes a 403, as AWS answers keys that lack s3:ListBucket
a key of ERRORS    that error, and MinIO sees nothing
"""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from email.message import Message
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

Fault = Callable[[str, str, Message], str | None]
Reply = tuple[int, dict[str, str], bytes]

ERRORS = {
    "request_timeout": (400, "RequestTimeout"),
    "denied": (403, "AccessDenied"),
    "conflict": (409, "ConditionalRequestConflict"),
    "precondition_failed": (412, "PreconditionFailed"),
    "internal_error": (500, "InternalError"),
    "not_implemented": (501, "NotImplemented"),
    "slow_down": (503, "SlowDown"),
}
UNSENT = ("drop", "stall")
UNANSWERED = (*UNSENT, "lose_reply", "stall_reply")
HALVED = ("cut_body", "stall_body")
FAULTS = (*UNANSWERED, *HALVED, "ignore_conditions", "hide_missing", *ERRORS)


def conditional(headers: Message) -> bool:
    return "If-Match" in headers or "If-None-Match" in headers


def once(fault: str, when: Callable[[str, str, Message], object] = lambda *request: True) -> Fault:
    """`fault` for the first request that `when` accepts."""
    unused = threading.Lock()
    return lambda *request: fault if when(*request) and unused.acquire(blocking=False) else None


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, minio_port: int, keys: tuple[str, str] = ("tester", "tester-password")) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault: Fault | None = None
        self.log: list[tuple[str, str, str | None]] = []  # method, path, fault
        self.minio_port, self.keys = minio_port, keys
        self.ending = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.ending.set()
        self.shutdown()
        self.server_close()


def _error(name: str) -> Reply:
    status, code = ERRORS[name]
    body = f"<Error><Code>{code}</Code><Message>From the proxy.</Message></Error>".encode()
    return status, {"Content-Type": "application/xml", "Content-Length": str(len(body))}, body


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        with suppress(ConnectionError):  # a client gave up or was killed, or MinIO is down
            super().handle()

    def log_message(self, *arguments: object) -> None:
        pass

    def relay(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        fault = self.server.fault(self.command, self.path, self.headers) if self.server.fault else None
        assert fault is None or fault in FAULTS, fault
        self.server.log.append((self.command, self.path, fault))
        if fault not in UNSENT:
            status, headers, data = _error(fault) if fault in ERRORS else self._forward(body, fault)
        if fault not in UNANSWERED:
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data[: len(data) // 2] if fault in HALVED else data)
        # An empty body cannot be cut. Closing after it would be a second fault, met by whichever request came next.
        if fault in UNANSWERED or (fault in HALVED and data):
            self.close_connection = True
            if fault in ("stall", "stall_reply", "stall_body"):
                self.server.ending.wait()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def _forward(self, body: bytes, fault: str | None) -> Reply:
        headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
        if fault == "ignore_conditions":
            # The conditions are signed, so the request is signed again without them.
            request = AWSRequest(self.command, f"{self.server.url}{self.path}", data=body)
            S3SigV4Auth(Credentials(*self.server.keys), "s3", "us-east-1").add_auth(request)
            headers = {"Host": self.headers["Host"], **request.headers}
        with closing(HTTPConnection("127.0.0.1", self.server.minio_port)) as minio:
            minio.request(self.command, self.path, body, headers)
            reply = minio.getresponse()
            data = reply.read()
        if fault == "hide_missing" and reply.status == 404:
            return _error("denied")
        kept = {name: value for name, value in reply.getheaders() if name not in ("Connection", "Transfer-Encoding")}
        return reply.status, {"Content-Length": str(len(data))} | kept, data
