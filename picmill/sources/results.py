"""What every search engine's module gives and shares."""

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from picmill.core.reasons import Unusable
from picmill.recipe.sources import Search
from picmill.web.client import Client, Reply, host_of

FIRST_WAIT = 0.5  # doubled each time, so that the default retries outlast a limit that is counted by the minute
LONGEST_WAIT = 30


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
    # The address that the key is made from, where `url` is a thumbnail of picmill's choosing. Stores know their
    # downloads and forgotten pictures by this one, and a thumbnail's other bytes would get past the bar.
    stands_for: str | None = None


def goes_to(source: Search, url: str) -> bool:
    """Whether requests meant for this address of the engine's own do go to its host."""
    return host_of(source.endpoint or url) == host_of(url)


def ask(client: Client, source: Search, url: str, robots: bool) -> Reply:
    """Gets one of the engine's pages, from the recipe's endpoint if it has one."""
    if source.endpoint:
        parts = urlsplit(url)
        url = f"{source.endpoint.rstrip('/').removesuffix(parts.path.rstrip('/'))}{parts.path}?{parts.query}"
    return client.get(url, robots=robots)


def ask_api(
    client: Client,
    source: Search,
    url: str,
    seconds_apart: float,
    is_busy: Callable[[dict[str, Any]], bool] = lambda answer: False,
) -> dict[str, Any]:
    """Keeps to the API's rate, and retries what the client would not: a 403, and an answer that says it is busy."""
    key = host_of(source.endpoint or url)
    host = client.host(key)
    if goes_to(source, url):
        host.keep_apart(seconds_apart)
    wait, tries = FIRST_WAIT, itertools.count()
    while True:
        last = next(tries) >= client.crawl.retries
        try:
            reply = ask(client, source, url, robots=False)
        except Unusable as failure:
            if last or failure.passing or not is_forbidden(failure):
                raise
        else:
            answer = _json_object(reply)
            if last or not is_busy(answer):
                return answer
            if (asked := reply.headers.get("Retry-After", "")).isdecimal():
                host.pause(float(asked))
        host.pause(min(wait, client.crawl.max_wait))
        wait = min(2 * wait, LONGEST_WAIT)


def is_forbidden(failure: Exception) -> bool:
    return isinstance(failure, Unusable) and "HTTP 403" in failure.detail


def _json_object(reply: Reply) -> dict[str, Any]:
    try:
        value = json.loads(reply.body)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise Refused("its reply is not the JSON that was expected")
    return value
