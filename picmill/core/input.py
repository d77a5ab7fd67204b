"""What a source lists: one picture to be read or fetched."""

from collections.abc import Callable
from dataclasses import dataclass

from picmill.core.item import Side
from picmill.core.reasons import Reason


@dataclass(frozen=True, slots=True, kw_only=True)
class Input:
    source: str  # the URL or path, as users see it
    key: str  # equal keys mean equal bytes: a URL less its cache-buster, or a path with its size and time
    label: str | None = None
    split: Side | None = None
    year: int | None = None
    group: str | None = None
    fold: int | None = None
    page: str | None = None  # the page that links to it, sent as Referer
    licence: str | None = None
    author: str | None = None
    reason: Reason | None = None  # set when the listing alone shows that it cannot be used
    detail: str | None = None
    # Gives the bytes, or raises Unusable, until the source yields its next input. None for a URL, fetched later.
    read: Callable[[], bytes] | None = None
