"""Web pages: their links, their pictures and the pages that follow them."""

import re
from collections.abc import Callable, Iterator, Sized
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from soupsieve import SelectorSyntaxError
from w3lib.encoding import html_to_unicode

from picmill.core.errors import UserError
from picmill.core.reasons import Reason, Unusable
from picmill.web.client import AGENT, Client, Reply
from picmill.web.pictures import opts_out
from picmill.web.urls import host_of, without_login

MAX_PAGES = 2000
IDLE_PAGES = 3  # in a row with nothing new, after which "next" is taken to go on for ever
LAZY = ("data-original", "data-src", "data-lazy-src", "data-lazy")
SETS = ("data-srcset", "data-lazy-srcset", "srcset")
# A candidate's URL may hold commas; only one at its end, or after its size, closes it.
CANDIDATE = re.compile(r"[\s,]*(\S*[^\s,])(?:,+(?=\s|$)|\s+(\d{1,6}(?:\.\d{1,6})?)([wx])[^,]*|)")


class Page:
    def __init__(self, reply: Reply) -> None:
        self.url = self._base = reply.url
        self._soup = BeautifulSoup(html_to_unicode(reply.headers.get("Content-Type"), reply.body)[1], "lxml")
        if base := self._soup.select_one("base[href]"):
            self._base = self._absolute(base["href"]) or self.url
        rules = self._soup.select(f'meta[name="robots" i][content], meta[name="{AGENT}" i][content]')
        self.opted_out = opts_out(reply, [str(rule["content"]) for rule in rules])
        reservations = self._soup.select('meta[name="tdm-reservation" i][content]')
        self.opted_out |= any(str(tag["content"]).strip() == "1" for tag in reservations)

    def links(self, selector: str) -> list[str]:
        anchors = (tag if tag.has_attr("href") else tag.select_one("a[href]") for tag in self._select(selector))
        return [url for anchor in anchors if anchor and (url := self._absolute(anchor["href"]))]

    def pictures(self, selector: str) -> list[str]:
        return [url for tag in self._select(selector) if (url := self._picture(tag))]

    def _select(self, selector: str) -> list[Tag]:
        try:
            return self._soup.select(selector)
        except (SelectorSyntaxError, NotImplementedError):
            raise UserError(f"{selector!r} is not a CSS selector. Correct it in the portal source.") from None

    def _absolute(self, value: object) -> str | None:
        """None for what leads to no web address: `#top`, `javascript:` and `data:`."""
        text = str(value or "").strip().partition("#")[0]
        try:
            url = without_login(urljoin(self._base, text))
        except ValueError:
            return None
        return url if text and host_of(url) else None

    def _picture(self, tag: Tag) -> str | None:
        if linked := self._absolute(tag.get("href")):
            return linked
        tag = tag.find_parent("picture") or tag
        offers = [offer for each in (tag, *tag.select("img, source")) for offer in _offers(each)]
        for _, value in sorted(offers, key=lambda offer: offer[0], reverse=True):
            if url := self._absolute(value):
                return url
        anchor = tag.select_one("a[href]")
        return self._absolute(anchor["href"]) if anchor else None


def _offers(tag: Tag) -> Iterator[tuple[tuple[bool, float], object]]:
    """An element's candidates, each with a rank. `src` comes last, as it is where the placeholder goes."""
    for name in LAZY:
        yield (False, 1), tag.get(name)
    for name in SETS:
        candidates = CANDIDATE.findall(" ".join(str(tag.get(name) or "").split()).rstrip(", "))
        if [url for url, _, _ in candidates] != [tag.get("src")]:
            for url, size, unit in candidates:
                yield (unit == "w", float(size or 1)), url
    yield (False, 0), tag.get("src")


def pages(
    client: Client, url: str, following: Callable[[Page], list[str]], found: Sized, referer: str | None = None
) -> Iterator[Page]:
    """The page at `url` and those that follow it on the same host, while `found` grows. Raises Unusable."""
    waiting, seen, sizes = [(url, referer)], {url}, []
    for _ in range(MAX_PAGES):
        page = Page(client.get(*waiting.pop(0)))
        page.opted_out |= client.is_reserved(page.url)
        yield page
        sizes.append(len(found))
        if len(sizes) > IDLE_PAGES and sizes[-1] == sizes[-1 - IDLE_PAGES]:
            return
        seen.add(page.url)
        for link in following(page):
            if link not in seen and host_of(link) == host_of(page.url):
                seen.add(link)
                waiting.append((link, page.url))
        if not waiting:
            return
    raise Unusable(Reason.TOO_LARGE, f"more than {MAX_PAGES:,} pages")
