"""The little that picmill needs to know of JPEG's segments."""

import re

from picmill.core.reasons import Reason, Unusable

START, END = b"\xff\xd8", b"\xff\xd9"

_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # less stuffed bytes, restarts and fill, which have no length
_SCAN, _ADOBE, _COMMENT = 0xDA, 0xEE, 0xFE
_SEQUENTIAL = (0xC0, 0xC1)  # the frame headers of files that are neither progressive nor lossless
_APPLICATION = range(0xE0, 0xF0)


def is_single_scan(data: bytes) -> bool:
    """Whether it is decoded row by row. Any other JPEG is held whole, even to be decoded at an eighth of its size."""
    position, components = len(START), None
    while marker := _MARKER.search(data, position):
        start = marker.start()
        kind = data[start + 1]
        if kind == _SCAN:
            return data[start + 4 : start + 5] == components
        if kind in _SEQUENTIAL:
            components = data[start + 9 : start + 10]
        position = start + 2 + int.from_bytes(data[start + 2 : start + 4])
    return False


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
