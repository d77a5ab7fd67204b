"""From an address to a store."""

import os
from pathlib import Path

from picmill.core.errors import UserError
from picmill.store.access import access_for
from picmill.store.backend import Store, connection
from picmill.store.folder import FolderStore

DEFAULT_FOLDER = ".picmill"


def store_address(location: str | Path | None = None) -> str:
    """`location`, else PICMILL_STORE, else ./.picmill, in a form that holds from any folder."""
    url = str(location or os.environ.get("PICMILL_STORE") or DEFAULT_FOLDER)
    if not url.startswith("s3://"):
        if "://" in url:
            raise UserError(f"The store {url} is neither a folder nor an s3://bucket/prefix address.")
        url = str(Path(url).expanduser().resolve())
    return url


def open_store(location: str | Path | None = None) -> Store:
    """Opening writes nothing."""
    url = store_address(location)
    if url.startswith("s3://"):
        from picmill.store.s3 import S3Store

        store = connection(S3Store, url, access_for(url))
    else:
        store = connection(FolderStore, url)
    store.check_format()
    return store
