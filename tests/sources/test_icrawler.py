"""picmill drives icrawler's feeders and parsers without its crawler, which icrawler does not promise to allow."""

import re
import threading
from pathlib import Path

import pytest

import picmill
from picmill.recipe.crawl import Crawl
from picmill.sources import scraped
from picmill.web.client import Client
from tests.servers import Engines
from tests.sources.source_helpers import parse


def test_one_module_imports_icrawler():
    files = Path(picmill.__file__).parent.rglob("*.py")
    using = [file for file in files if re.search(r"(?m)^\s*(from|import) icrawler", file.read_text(encoding="utf-8"))]
    assert using == [Path(scraped.__file__)]


@pytest.mark.parametrize(
    ("engine", "path", "offset", "step"),
    [
        ("bing", "/images/async", "first", 20),
        ("baidu", "/search/acjson", "pn", 30),
        ("google", "/search", "start", 100),
    ],
)
def test_its_feeders_name_the_pages_and_its_parsers_read_them(engine, path, offset, step):
    """Called directly, since a search reports a change in the library as a reply that it does not know."""
    with Engines({"dent": 300}) as site:
        settings = {"kind": "search", "engine": engine, "endpoint": site.url(), "ignore_robots": True}
        client = Client(Crawl(delay=0), ["127.0.0.1"])
        pages = getattr(scraped, engine)(client, parse(settings | {"classes": {"dent": "dent"}}), "dent")
        firsts = [next(pages)[0].url.rpartition("/")[2] for _ in range(2)]
    assert [(seen.path, int(seen.query[offset])) for seen in site.log] == [(path, 0), (path, step)]
    assert firsts == ["0.jpg", f"{step}.jpg"]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith(("feeder", "parser"))]
