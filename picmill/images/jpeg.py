"""The little that picmill needs to know of JPEG's segments."""

import re

from picmill.reasons import Reason, Unusable

START, END = b"\xff\xd8", b"\xff\xd9"

_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # less stuffed bytes, restarts and fill, which have no length
_SCAN, _ADOBE, _COMMENT = 0xDA, 0xEE, 0xFE
_APPLICATION = range(0xE0, 0xF0)


def without_metadata(data: bytes) -> bytes:
    """The same compressed pixels with no EXIF, profile, comment, thumbnail or trailer."""
    kept, scan, position = [START], None, len(START)
    while marker := _MARKER.search(data, position):
        start = marker.start()
        if scan is not None:
            kept.append(data[scan:start])
        if marker[0] == END:
            return b"".join([*kept, END])
        kind = data[start + 1]
        position = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        scan = position if kind == _SCAN else None
        # Adobe's segment says how the colours are coded.
        if kind == _ADOBE or (kind != _COMMENT and kind not in _APPLICATION):
            kept.append(data[start:position])
    raise Unusable(Reason.CORRUPT, "the JPEG has no end")
