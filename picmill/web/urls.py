"""What can be told from a URL alone."""

import re
from urllib.parse import urlsplit

MAX_LENGTH = 8192
TRACKING = r"(?:^|(?<=&))utm_[^&]*"  # Commons adds these parameters, and they differ between its replies


def host_of(url: str) -> str:
    """The key by which politeness is held: the host's name, and its port if unusual. Empty if it is no web address."""
    try:
        parts = urlsplit(url)
        name, port = (parts.hostname or "").rstrip("."), parts.port
        if not name.isascii():
            name = name.encode("idna").decode()
    except ValueError:
        return ""
    if parts.scheme not in ("http", "https") or not name or "@" in parts.netloc or len(url) > MAX_LENGTH:
        return ""
    return name if port in (None, 80, 443) else f"{name}:{port}"


def without_login(url: str) -> str:
    return re.sub(r"^(\w+://)[^/?#]*@", r"\1", url)


def untracked(url: str) -> str:
    """The URL less the parameters that only tell a site where a visitor came from."""
    return key_of(url, TRACKING) if url.startswith(("http://", "https://")) else url


def key_of(url: str, cache_buster: str | None) -> str:
    """The URL less what does not choose the picture."""
    address, _, query = url.partition("#")[0].partition("?")
    if cache_buster:
        query = "&".join(filter(None, re.sub(cache_buster, "", query).split("&")))
    return f"{address}?{query}" if query else address
