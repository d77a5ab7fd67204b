"""Engines with a documented API. Their published limits govern them, not robots.txt."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import Any
from urllib.parse import urlencode

from bs4 import BeautifulSoup

from picmill.core.errors import UserError
from picmill.recipe.crawl import Crawl
from picmill.recipe.sources import Search
from picmill.sources.results import Hit, Refused, ask_api, goes_to
from picmill.sources.thumbnails import USUAL_WIDTH, Size, is_original, scaled, thumbnail
from picmill.web.client import Client

COMMONS = "https://commons.wikimedia.org/w/api.php"
COMMONS_PAGE = 50  # the most that come with thumbnails
COMMONS_DEPTH = 10_000  # its search goes no further
COMMONS_SECONDS = 0.31  # 200 requests a minute, for a client that gives a contact
# The starts of the error codes that come with status 200 and mean "later".
COMMONS_BUSY = (
    "cirrussearch-too-busy-error",
    "cirrussearch-regex-too-busy-error",
    "cirrussearch-backend-error",
    "internal_api_error_DB",
    "maxlag",
    "ratelimited",
    "readonly",
)
OPENVERSE = "https://api.openverse.org/v1/images/"
OPENVERSE_PAGE = 20
OPENVERSE_DEPTH = 240
OPENVERSE_SECONDS = 3.1  # 20 requests a minute


def require_contact(source: Search, crawl: Crawl) -> None:
    """Another server has rules of its own, so only Commons itself needs one."""
    if goes_to(source, COMMONS) and not (crawl.contact or "").strip():
        raise UserError(
            "Wikimedia Commons throttles or blocks a crawler that gives no contact. Set crawl.contact in the recipe "
            "to your own e-mail address or web page, as in `crawl: {contact: you@example.org}`."
        )


def wikimedia(client: Client, source: Search, keyword: str) -> Iterator[list[Hit]]:
    query = {
        "action": "query",
        "format": "json",
        "formatversion": 2,
        "generator": "search",
        "gsrsearch": f"{keyword} filetype:bitmap",
        "gsrnamespace": 6,
        "gsrlimit": COMMONS_PAGE,
        "prop": "imageinfo",
        "iiprop": "url|size|timestamp|extmetadata",
        "iiurlwidth": USUAL_WIDTH,
        "iiextmetadatafilter": "Artist|License|LicenseShortName",
    }
    resume: dict[str, Any] = {}
    for _ in range(COMMONS_DEPTH // COMMONS_PAGE):
        reply = ask_api(client, source, f"{COMMONS}?{urlencode(query | resume)}", COMMONS_SECONDS, _commons_is_busy)
        if "error" in reply:
            raise Refused(reply["error"].get("info") or reply["error"].get("code"))
        files = reply.get("query", {}).get("pages", [])
        ranked = sorted(files.values() if isinstance(files, dict) else files, key=lambda file: file.get("index", 0))
        yield [_commons_hit(file["imageinfo"][0], source) for file in ranked if file.get("imageinfo")]
        offset = int(resume.get("gsroffset", 0))
        if not (resume := reply.get("continue", {})):
            return
        if "iistart" in resume:
            # A page of one file goes on into that file's old revisions, for some files without end.
            resume = {"gsroffset": offset + len(files)}


def _commons_is_busy(reply: dict[str, Any]) -> bool:
    return str(reply.get("error", {}).get("code")).startswith(COMMONS_BUSY)


def _commons_hit(info: dict[str, Any], source: Search) -> Hit:
    about = {name: str(entry.get("value", "")) for name, entry in (info.get("extmetadata") or {}).items()}
    url, size = info["url"], (info.get("width", 0), info.get("height", 0))
    if info.get("thumburl") and all(size):
        small = scaled(size, min(USUAL_WIDTH, size[0]))
        if min(small) >= (source.min_size or 0):
            url, size = info["thumburl"], small
    day = date.fromisoformat(info["timestamp"][:10]) if "timestamp" in info else None
    in_time = not day or (source.since or day) <= day <= (source.until or day)
    hit = Hit(
        url,
        page=info.get("descriptionurl"),
        licence=about.get("LicenseShortName"),
        licence_code=licence_code(about.get("License") or about.get("LicenseShortName", "")),
        author=" ".join(BeautifulSoup(about.get("Artist", ""), "html.parser").get_text().split()) or None,
        wanted=in_time,
    )
    return _fetchable(hit, size, source)


def licence_code(name: str) -> str | None:
    """`cc-by-sa-4.0` and `CC BY-SA 4.0` are both by-sa."""
    name = name.lower().replace(" ", "-")
    if match := re.match(r"cc-(by(?:-nc)?(?:-sa|-nd)?)(?:-\d|$)", name):
        return match[1]
    return "cc0" if name.startswith(("cc0", "cc-zero")) else "pdm" if name.startswith(("pd", "public-domain")) else None


def openverse(client: Client, source: Search, keyword: str) -> Iterator[list[Hit]]:
    query = {"q": keyword, "format": "json", "page_size": OPENVERSE_PAGE}
    if source.licences:
        query["license"] = ",".join(source.licences)
    for page in range(1, OPENVERSE_DEPTH // OPENVERSE_PAGE + 1):
        url = f"{OPENVERSE}?{urlencode(query | {'page': page})}"
        reply = ask_api(client, source, url, OPENVERSE_SECONDS)
        if "results" not in reply:
            raise Refused(reply.get("detail") or "its reply holds no results")
        yield [_openverse_hit(result, source) for result in reply["results"] if result.get("url")]
        if page >= reply.get("page_count", page + 1):
            return


def _openverse_hit(result: dict[str, Any], source: Search) -> Hit:
    code = (result.get("license") or "").lower()
    name = f"CC {code}" if code.startswith("by") else code
    hit = Hit(
        result["url"],
        page=result.get("foreign_landing_url"),
        licence=f"{name.upper()} {result.get('license_version') or ''}".strip() or None,
        licence_code=code,
        author=result.get("creator"),
    )
    return _fetchable(hit, (result.get("width") or 0, result.get("height") or 0), source)


def _fetchable(hit: Hit, size: Size, source: Search) -> Hit:
    """The hit with a thumbnail in place of a Commons original, and unwanted if what would arrive is the wrong size."""
    if is_original(hit.url):
        if not (smaller := thumbnail(hit.url, size, source.min_size or 0)):
            return replace(hit, wanted=False)
        url, size = smaller
        hit = replace(hit, url=url, stands_for=hit.url)
    return replace(hit, wanted=False) if all(size) and source.size_fault(*size) else hit
