"""Finding out whether a server's conditional writes work. Some accept the headers and write regardless."""

import uuid
from contextlib import suppress

from picmill.core.errors import PicmillError, UserError
from picmill.store.backend import Store


def unfit(url: str, fault: str) -> UserError:
    return UserError(
        f"The server of {url} {fault}. picmill needs conditional writes, or runs would overwrite each other's work. "
        "Use a server that has them, such as AWS S3 or a recent MinIO, or a folder."
    )


def probe(store: Store) -> None:
    """Judged by what is stored afterwards, since a reply may be lost."""
    key = f"probes/{uuid.uuid4().hex}"

    def write(data: bytes, tag: str | None, expected: bytes, fault: str) -> str:
        store.put_if(key, data, tag)
        found = store.get_tagged(key)
        if not found or found[0] != expected:
            raise unfit(store.url, fault)
        return found[1]

    try:
        first = write(b"1", None, b"1", "does not show a new object that was written with If-None-Match")
        write(b"2", None, b"1", "ignores If-None-Match")
        write(b"3", first, b"3", "refuses a write whose If-Match is right")
        write(b"4", first, b"3", "ignores If-Match")
    finally:
        with suppress(PicmillError):  # one byte left behind is no reason to fail, or to hide the verdict
            store.delete(key)
