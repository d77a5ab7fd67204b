"""Finding the picture in a request's body, which is the picture itself or a multipart form. Nothing goes to disk."""

from email.message import Message
from email.parser import HeaderParser

from picmill.serving.limits import Refused

UNNAMED = "upload"
_MOST_PARTS = 100
_HEADER_BYTES = 8192  # of one part
_NAME_LENGTH = 255


def picture_in(body: bytes, content_type: str) -> tuple[str, bytes]:
    """The name that the client gives it, which is only ever repeated, and its bytes."""
    if not body:
        raise Refused(400, "The request is empty. Send a picture as its body, or as the file of a multipart form.")
    if not content_type.lower().startswith("multipart/"):
        return UNNAMED, body
    header = Message()
    header["content-type"] = content_type
    boundary = header.get_boundary()
    if not boundary or (delimiter := b"--" + boundary.encode("latin-1", "replace")) not in body:
        return UNNAMED, body
    parts = _parts(body, delimiter)
    files = [part for part in parts if part[0]] or [part for part in parts if part[1]]
    if len(files) != 1:
        raise Refused(400, f"The form must hold one picture, and it holds {len(files)}. Send a request for each.")
    name, data = files[0]
    return (name or UNNAMED)[:_NAME_LENGTH], data


def _parts(body: bytes, delimiter: bytes) -> list[tuple[str | None, bytes]]:
    parts: list[tuple[str | None, bytes]] = []
    start = body.index(delimiter) + len(delimiter)
    while not body.startswith(b"--", start):
        end = body.find(b"\r\n" + delimiter, start)
        blank = body.find(b"\r\n\r\n", start, min(end + 2, start + _HEADER_BYTES))
        if end < 0 or blank < 0:
            raise Refused(400, "The multipart form is cut short or damaged.")
        if len(parts) == _MOST_PARTS:
            raise Refused(400, f"The form has over {_MOST_PARTS} fields. Send one picture.")
        headers = HeaderParser().parsestr(body[start:blank].decode(errors="replace").lstrip())
        parts.append((headers.get_filename(), body[blank + 4 : end]))
        start = end + 2 + len(delimiter)
    return parts
