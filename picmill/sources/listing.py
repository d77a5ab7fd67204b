"""What a source is given to work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from picmill.core.input import Input

if TYPE_CHECKING:
    from picmill.web.client import Client


@dataclass(frozen=True)
class Recalled:
    """A remote listing as it last stood."""

    inputs: Sequence[Input]  # from the last time that it was read whole
    failed: bool  # the latest attempt failed
    current: bool  # read by this crawl before it was interrupted, so not worth asking for again
    unread_since: float | None = None  # it has never been read whole, and first failed then


class Listings(Protocol):
    """One source's remote listings (a gallery, a keyword's results), kept in the store as they are read."""

    def names(self) -> list[str]: ...

    def recall(self, name: str) -> Recalled | None: ...

    def remember(
        self, name: str, inputs: Sequence[Input], failed: bool = False, unread_since: float | None = None
    ) -> None: ...


@dataclass
class Context:
    client: Callable[[], "Client"]  # made on first use: local sources never import the HTTP stack
    listings: Listings
    quick: bool = False  # a watch: only new, newest, empty and failed listings are read again
    refresh: bool = False  # the user asked for everything to be asked for again
    notes: list[str] = field(default_factory=list)  # for the summary and the report; never a picture's URL
    # Listings that a passing failure has kept from ever being read whole, and since when.
    unread: list[tuple[Input, float]] = field(default_factory=list)
