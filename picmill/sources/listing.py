"""What a source yields, and what it is given to work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from picmill.dataset.item import Side
from picmill.reasons import Reason

if TYPE_CHECKING:
    from picmill.web.client import Client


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


@dataclass(frozen=True)
class Recalled:
    """A remote listing as it last stood."""

    inputs: Sequence[Input]  # from the last time that it was read whole
    failed: bool  # the latest attempt failed
    current: bool  # read by this crawl before it was interrupted, so not worth asking for again
    unread_since: float | None = None  # it has never been read whole, and first failed then


class Memory(Protocol):
    """One source's remote listings (a gallery, a keyword's results), kept in the store as they are read."""

    def names(self) -> list[str]: ...

    def recall(self, name: str) -> Recalled | None: ...

    def remember(
        self, name: str, inputs: Sequence[Input], failed: bool = False, unread_since: float | None = None
    ) -> None: ...


@dataclass
class Context:
    client: Callable[[], "Client"]  # made on first use: local sources never import the HTTP stack
    memory: Memory
    quick: bool = False  # a watch: only new, newest, empty and failed listings are read again
    refresh: bool = False  # the user asked for everything to be asked for again
    notes: list[str] = field(default_factory=list)  # for the summary and the report; never a picture's URL
    # Listings that a passing failure has kept from ever being read whole, and since when.
    unread: list[tuple[Input, float]] = field(default_factory=list)
