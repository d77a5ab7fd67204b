"""What a source is given to work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from picmill.core.input import Input
from picmill.recipe.crawl import Crawl
from picmill.recipe.sources import Source, own_hosts

if TYPE_CHECKING:
    from picmill.web.client import Client

Connect = Callable[[], "Client"]


def connector(sources: Sequence[Source], crawl: Crawl) -> Connect:
    """Makes one client, on first use: local sources never import the HTTP stack."""

    @cache
    def client() -> "Client":
        from picmill.web.client import Client

        return Client(crawl, own_hosts(sources))

    return client


@dataclass(frozen=True)
class Recalled:
    """A remote listing as it last stood."""

    inputs: Sequence[Input]  # from the last time that it was read whole
    failed: bool  # the latest attempt failed
    current: bool  # read by this crawl before it was interrupted, so not worth asking for again
    unread_since: float | None = None  # it has never been read whole, and first failed then


class Listings(dict[str, Recalled]):
    """One source's remote listings (a gallery, a keyword's results), by name, kept as they are read."""

    def remember(
        self, name: str, inputs: Sequence[Input], failed: bool = False, unread_since: float | None = None
    ) -> None:
        self[name] = Recalled(inputs, failed, not failed, unread_since)


@dataclass
class Context:
    client: Connect
    listings: Listings
    quick: bool = False  # a watch: only new, newest, empty and failed listings are read again
    refresh: bool = False  # the user asked for everything to be asked for again
    notes: list[str] = field(default_factory=list)  # for the summary and the report; never a picture's URL
    # Listings that a passing failure has kept from ever being read whole, and since when.
    unread: list[tuple[Input, float]] = field(default_factory=list)
