"""The kinds of source, and what can be said about one without reading it."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import PurePath
from urllib.parse import urlsplit

from picmill.core.input import Input
from picmill.core.reasons import Reason
from picmill.recipe.sources import Portal, Search, Source, Urls
from picmill.sources.listing import Context

# Each module has `list_inputs(source, context)`. It is imported on use: a folder never loads the HTTP stack.
KINDS = {
    "folder": "picmill.sources.folder",
    "portal": "picmill.sources.portal",
    "urls": "picmill.sources.urls",
    "search": "picmill.sources.search",
    "table": "picmill.sources.table",
    "idx": "picmill.sources.idx",
    "adience": "picmill.sources.adience",
}


def list_inputs(source: Source, context: Context) -> Iterator[Input]:
    """Every input of the source, usable or not, in an order that does not vary."""
    return import_module(KINDS[source.kind]).list_inputs(source, context)


def own_hosts(source: Source) -> list[str]:
    """The hosts that the recipe itself names, which may be private. Those inside a URL list are not among them."""
    address = source.url if isinstance(source, Portal) else source.endpoint if isinstance(source, Search) else None
    return [str(urlsplit(address).hostname)] if address else []


def describe(source: Source) -> str:
    if isinstance(source, Portal):
        return f"portal {urlsplit(source.url).hostname}"
    if isinstance(source, Search):
        return f"search {source.engine}"
    return f"{source.kind} {PurePath(source.path).name}"


def is_remote(source: Source) -> bool:
    return isinstance(source, Portal | Search | Urls)


def size_fault(source: Source, width: int, height: int) -> Reason | None:
    """Why a decoded picture is outside the sizes that its source asks for. Result pages do not tell sizes."""
    return source.size_fault(width, height) if isinstance(source, Search) else None
