"""What a server takes, and how it says no. docs/serving.md states the same figures."""

BODY_BYTES = 65 << 20  # the largest picture that picmill decodes, with room for a form around it
HELD_BYTES = 256 << 20  # of all the bodies that are arriving, waiting or being answered
WAITING = 256  # requests that have arrived whole, and have no answer yet
CONNECTIONS = 768  # below the usual limit of 1,024 open files
STALL_SECONDS = 10  # of silence within a body
UPLOAD_SECONDS = 120
IDLE_SECONDS = 30  # between two requests, or for a request's headers
STOP_SECONDS = 20  # for the requests in progress when the server is stopped

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}


class Refused(Exception):
    """A request that gets no prediction. Its client is told why."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.headers = _HEADERS.get(status, {})
