"""What every search engine's module gives and shares."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from picmill.recipe.sources import Search
from picmill.web.client import Client, Reply, host_of


class Refused(Exception):
    """The engine answered, but not with results."""


@dataclass(frozen=True)
class Hit:
    url: str
    page: str | None = None
    licence: str | None = None  # as shown to people
    licence_code: str | None = None  # as in a recipe's `licences`
    author: str | None = None
    wanted: bool = True  # by size and date, where the engine tells them


def ask(client: Client, source: Search, url: str, robots: bool, seconds_apart: float = 0) -> Reply:
    """Gets one of the engine's pages, from the recipe's endpoint if it has one."""
    if source.endpoint:
        parts = urlsplit(url)
        url = f"{source.endpoint.rstrip('/').removesuffix(parts.path.rstrip('/'))}{parts.path}?{parts.query}"
    else:
        client.host(host_of(url)).slow_to(seconds_apart)
    return client.get(url, robots=robots)


def json_object(reply: Reply) -> dict[str, Any]:
    try:
        value = json.loads(reply.body)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise Refused("its reply is not the JSON that was expected")
    return value
