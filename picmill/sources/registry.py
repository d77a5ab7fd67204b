"""The kinds of source. What can be said about one without reading it is on its section of the recipe."""

from collections.abc import Iterator
from importlib import import_module

from picmill.core.input import Input
from picmill.recipe.sources import Source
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
