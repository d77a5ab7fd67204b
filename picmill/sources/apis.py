"""Engines with a documented API. Their published limits govern them, not robots.txt."""

import re
from collections.abc import Iterator
from datetime import date
from typing import Any
from urllib.parse import urlencode

from bs4 import BeautifulSoup

from picmill.recipe.sources import Search
from picmill.sources.results import Hit, Refused, ask, json_object
from picmill.web.client import Client

COMMONS = "https://commons.wikimedia.org/w/api.php"
COMMONS_PAGE = 50  # the most that come with thumbnails
COMMONS_DEPTH = 10_000  # its search goes no further
THUMBNAIL_WIDTH = 1280  # one of the fixed widths that it serves
OPENVERSE = "https://api.openverse.org/v1/images/"
OPENVERSE_PAGE = 20
OPENVERSE_DEPTH = 240
OPENVERSE_SECONDS = 3.1  # 20 requests a minute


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
        "iiurlwidth": THUMBNAIL_WIDTH,
        "iiextmetadatafilter": "Artist|License|LicenseShortName",
    }
    resume: dict[str, Any] = {}
    for _ in range(COMMONS_DEPTH // COMMONS_PAGE):
        reply = json_object(ask(client, source, f"{COMMONS}?{urlencode(query | resume)}", robots=False))
        if "error" in reply:
            raise Refused(reply["error"].get("info") or reply["error"].get("code"))
        files = reply.get("query", {}).get("pages", [])
        ranked = sorted(files.values() if isinstance(files, dict) else files, key=lambda file: file.get("index", 0))
        yield [_commons_hit(file["imageinfo"][0], source) for file in ranked if file.get("imageinfo")]
        if not (resume := reply.get("continue", {})):
            return


def _commons_hit(info: dict[str, Any], source: Search) -> Hit:
    about = {name: str(entry.get("value", "")) for name, entry in (info.get("extmetadata") or {}).items()}
    url, size = info["url"], (info.get("width", 0), info.get("height", 0))
    if info.get("thumburl") and all(size):
        scale = min(1, THUMBNAIL_WIDTH / size[0])
        small = round(size[0] * scale), round(size[1] * scale)
        if min(small) >= (source.min_size or 0):
            url, size = info["thumburl"], small
    day = date.fromisoformat(info["timestamp"][:10]) if "timestamp" in info else None
    in_time = not day or (source.since or day) <= day <= (source.until or day)
    return Hit(
        url,
        page=info.get("descriptionurl"),
        licence=about.get("LicenseShortName"),
        licence_code=licence_code(about.get("License") or about.get("LicenseShortName", "")),
        author=" ".join(BeautifulSoup(about.get("Artist", ""), "html.parser").get_text().split()) or None,
        wanted=in_time and _fits(source, *size),
    )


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
        reply = json_object(ask(client, source, url, robots=False, seconds_apart=OPENVERSE_SECONDS))
        if "results" not in reply:
            raise Refused(reply.get("detail") or "its reply holds no results")
        yield [_openverse_hit(result, source) for result in reply["results"] if result.get("url")]
        if page >= reply.get("page_count", page + 1):
            return


def _openverse_hit(result: dict[str, Any], source: Search) -> Hit:
    code = (result.get("license") or "").lower()
    name = f"CC {code}" if code.startswith("by") else code
    return Hit(
        result["url"],
        page=result.get("foreign_landing_url"),
        licence=f"{name.upper()} {result.get('license_version') or ''}".strip() or None,
        licence_code=code,
        author=result.get("creator"),
        wanted=_fits(source, result.get("width"), result.get("height")),
    )


def _fits(source: Search, width: int | None, height: int | None) -> bool:
    return not (width and height and source.size_fault(width, height))
