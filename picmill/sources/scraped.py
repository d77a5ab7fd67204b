"""Engines with no API. icrawler's feeders name their result pages and its parsers read them; our client fetches."""

import json
import queue
import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

from bs4 import BeautifulSoup
from icrawler.builtin import baidu as baidu_parts
from icrawler.builtin import bing as bing_parts
from icrawler.builtin import google as google_parts

from picmill.recipe.sources import Search
from picmill.sources.results import Hit, Refused, ask
from picmill.web.client import Client

DEPTH = 1000  # these engines repeat themselves beyond it


class BingParser(bing_parts.BingParser):
    """icrawler's own takes only .jpg addresses and cuts off their queries, which loses most of a page."""

    def parse(self, response: Any) -> Iterator[dict[str, str]]:
        for anchor in BeautifulSoup(response.content, "lxml", from_encoding="utf-8").select("a[m]"):
            result = json.loads(str(anchor["m"]), strict=False)
            if result.get("murl"):
                yield {"file_url": result["murl"], "page": result.get("purl")}


def bing(client: Client, source: Search, keyword: str) -> Iterator[list[Hit]]:
    filters = {"date": f"past{source.recent}"} if source.recent else {}
    if source.min_size:
        filters["size"] = f">{source.min_size}x{source.min_size}"
    # The Bing and Baidu feeders do not encode the keyword. Google's does.
    return _pages(client, source, bing_parts.BingFeeder, BingParser, quote(keyword, safe=""), filters)


def baidu(client: Client, source: Search, keyword: str) -> Iterator[list[Hit]]:
    return _pages(client, source, baidu_parts.BaiduFeeder, baidu_parts.BaiduParser, quote(keyword, safe=""), {})


def google(client: Client, source: Search, keyword: str) -> Iterator[list[Hit]]:
    filters: dict[str, Any] = {"date": f"past{source.recent}"} if source.recent else {}
    if source.since or source.until:
        filters["date"] = (source.since, source.until)
    return _pages(client, source, google_parts.GoogleFeeder, google_parts.GoogleParser, keyword, filters)


def _pages(
    client: Client, source: Search, feeder_class: Any, parser_class: Any, keyword: str, filters: dict[str, Any]
) -> Iterator[list[Hit]]:
    feeder, parser = feeder_class(1, None, None), parser_class(1, None, None)
    feeder.out_queue = queue.SimpleQueue()  # no thread is started to drain it, so it must have no bound
    feeder.feed(keyword, 0, DEPTH, filters=filters)
    for page in range(feeder.out_queue.qsize()):
        body = ask(client, source, feeder.out_queue.get(), robots=not source.ignore_robots).body
        if b'"data"' not in body and (refusal := re.match(rb'\s*\{.*?"(?:message|error)"\s*:\s*"([^"]*)', body)):
            raise Refused(refusal[1].decode("utf-8", "replace"))
        found = parser.parse(SimpleNamespace(content=body)) or ()
        hits = [Hit(result["file_url"], result.get("page")) for result in found]
        if page == 0 and not hits:
            raise Refused("its page holds no results, which is also how it turns crawlers away")
        yield hits
