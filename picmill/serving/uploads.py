"""Request bodies, read into a bounded memory. An upload takes no turn at the model until it has arrived whole."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from starlette.requests import Request

from picmill.serving import limits
from picmill.serving.limits import Refused

_TOO_LARGE = f"The request is over the limit of {limits.BODY_BYTES >> 20} MiB. Send a smaller picture."
_BUSY = "The server has too many requests waiting. Try again in a moment."
_SLOW = f"An upload may pause for {limits.STALL_SECONDS} s, and take {limits.UPLOAD_SECONDS} s in all. Send it again."


@dataclass(eq=False)
class _Upload:
    timer: asyncio.Timeout
    data: bytearray = field(default_factory=bytearray)
    held: int = 0
    displaced: bool = False


class Uploads:
    """For the event loop alone."""

    def __init__(self) -> None:
        self.waiting = 0
        self._held = 0
        self._arriving: dict[_Upload, None] = {}  # the oldest first

    @asynccontextmanager
    async def body(self, request: Request, heard: Callable[[], None]) -> AsyncIterator[bytes]:
        """It counts against the limits until the block ends. `heard` is called as each piece arrives."""
        if int(request.headers.get("content-length", 0)) > limits.BODY_BYTES:
            raise Refused(413, _TOO_LARGE)
        self._check_queue()
        upload = _Upload(asyncio.timeout(None))
        try:
            await self._read(upload, request, heard)
            self._check_queue()
            body = bytes(upload.data)
            upload.data.clear()
            self.waiting += 1
            try:
                yield body
            finally:
                self.waiting -= 1
        finally:
            self._release(upload)

    def _check_queue(self) -> None:
        if self.waiting >= limits.WAITING:
            raise Refused(503, _BUSY)

    async def _read(self, upload: _Upload, request: Request, heard: Callable[[], None]) -> None:
        now = asyncio.get_running_loop().time
        deadline, more = now() + limits.UPLOAD_SECONDS, True
        try:
            async with upload.timer:
                self._arriving[upload] = None
                while more and not upload.displaced:
                    upload.timer.reschedule(min(deadline, now() + limits.STALL_SECONDS))
                    message = await request.receive()
                    if message["type"] != "http.request":
                        raise Refused(400, "The upload was abandoned.")
                    heard()
                    self._hold(upload, message.get("body", b""))
                    more = message.get("more_body", False)
        except TimeoutError:
            if not upload.displaced:
                raise Refused(408, _SLOW) from None
        finally:
            self._arriving.pop(upload, None)
        if upload.displaced:
            raise Refused(503, _BUSY)

    def _hold(self, upload: _Upload, piece: bytes) -> None:
        """Memory goes by what has arrived, and the oldest unfinished upload gives way: slow ones cannot fill it."""
        if upload.held + len(piece) > limits.BODY_BYTES:
            raise Refused(413, _TOO_LARGE)
        upload.data += piece
        upload.held += len(piece)
        self._held += len(piece)
        while self._held > limits.HELD_BYTES:
            oldest = next((each for each in self._arriving if each.held), upload)
            oldest.displaced = True
            self._release(oldest)
            if not oldest.timer.expired():
                oldest.timer.reschedule(0)

    def _release(self, upload: _Upload) -> None:
        self._held -= upload.held
        upload.held = 0
        upload.data.clear()
