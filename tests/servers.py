"""Loopback servers for tests: a plain site, ways to misbehave, a contest portal and imitation search engines.

with Site({"/a.jpg": picture(1), "/b.jpg": in_turn(status(503), picture(2))}) as site:
    ... site.url("/a.jpg") ... site.count("/a.jpg") ...

A route is bytes, text (sent as HTML), a dict (sent as JSON), or a function of the request, which returns one of
those or writes its own reply.
"""

import gzip
import html
import io
import itertools
import json
import random
import re
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from PIL import Image


def picture(seed, size=(64, 64), format="JPEG"):
    """A different picture for each seed."""
    image = Image.frombytes("RGB", (8, 8), random.Random(str(seed)).randbytes(192)).resize(size, Image.BICUBIC)
    file = io.BytesIO()
    image.save(file, format)
    return file.getvalue()


@dataclass
class Seen:
    path: str
    query: dict
    headers: dict
    at: float
    port: int  # the client's, which tells connections apart


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        self.site = site = self.server.site
        parts = urlsplit(self.path)
        self.query = dict(parse_qsl(parts.query))
        path = unquote(parts.path)
        site.log.append(Seen(path, self.query, dict(self.headers), time.monotonic(), self.client_address[1]))
        self.answer(site.routes.get(self.path, site.routes.get(path, site.fallback)))

    def answer(self, route):
        while callable(route):
            route = route(self)
        if isinstance(route, dict):
            self.send(json.dumps(route).encode(), headers={"Content-Type": "application/json"})
        elif isinstance(route, str):
            self.send(route.encode(), headers={"Content-Type": "text/html; charset=utf-8"})
        elif route is not None:
            self.send(route, headers={"Content-Type": "image/jpeg"})

    def send(self, body=b"", code=200, headers=None):
        self.start(code, {"Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def start(self, code=200, headers=None):
        self.send_response(code)
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *args):
        pass


class Site:
    def __init__(self, routes=None, address="127.0.0.1", fallback=None, tls=None):
        self.routes = dict(routes or {})
        self.fallback = fallback or status(404)
        self.log = []
        self.closing = threading.Event()
        self._server = ThreadingHTTPServer((address, 0), Request)
        self._server.socket.listen(128)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._server.site = self
        self.host = f"{address}:{self._server.server_port}"
        self._scheme = "https" if tls else "http"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def url(self, path=""):
        return f"{self._scheme}://{self.host}{path}"

    def count(self, path):
        return sum(seen.path == path for seen in self.log)


def status(code, headers=None, body=b"<html>Something went wrong</html>"):
    return lambda request: request.send(body, code, headers)


def served(body, headers):
    return status(200, headers, body)


def redirect(target, code=302):
    return status(code, {"Location": target}, b"")


def in_turn(*routes):
    """Each route once, then the last for ever."""
    turns = itertools.chain(routes, itertools.repeat(routes[-1]))
    return lambda request: next(turns)


def endless(request):
    request.start(headers={"Connection": "close"})
    while not request.site.closing.is_set():
        request.wfile.write(b"\xff\xd8\xff" * 20_000)


def _drip(request, start):
    request.close_connection = True
    request.wfile.write(start)
    while not request.site.closing.wait(0.05):
        request.wfile.write(b"a")


def dripping_body(request):
    _drip(request, b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")


def dripping_headers(request):
    _drip(request, b"HTTP/1.1 200 OK\r\nX-Slow: ")


def silent(request):
    request.close_connection = True
    request.site.closing.wait()


def hang_up(request):
    request.close_connection = True


def reset(request):
    request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    request.connection.close()
    request.close_connection = True


def garbled(request):
    request.wfile.write(b"\x00\x01 not HTTP\r\n\r\n")
    request.close_connection = True


def cut_short(body, state_length=True):
    def route(request):
        request.start(headers={"Connection": "close"} | ({"Content-Length": len(body)} if state_length else {}))
        request.wfile.write(body[: len(body) * 6 // 10])

    return route


def bomb(size):
    return served(gzip.compress(b"\xff\xd8\xff" + bytes(size), 1), {"Content-Encoding": "gzip"})


def flaky(body, seed, arrivals, share=1 / 3):
    """Fails that share of the time in assorted passing ways, and adds `seed` to `arrivals` when it does not."""
    chance = random.Random(seed)
    faults = [status(500), status(502), status(503), status(429, {"Retry-After": 0}), status(408), hang_up, reset]
    faults += [garbled, cut_short(body), cut_short(body, state_length=False)]

    def route(request):
        if chance.random() < share:
            return chance.choice(faults)
        arrivals.append(seed)
        return body

    return route


class PortalSite(Site):
    """The real portal's markup. `contests` maps a name such as aoyama2015 to its number of contestants."""

    def __init__(self, contests, photos=2, **options):
        super().__init__({"/versions": self._index}, **options)
        self.links = []
        for name, contestants in contests.items():
            self.add(name, contestants, photos)

    def add(self, name, contestants, photos=2):
        self.links.append([f"/{name}", f"{name}/", self.url(f"/{name}/")][len(self.links) % 3])
        paths = [f"/img/contests/{name}/{who + 1}/{n + 1}.jpg" for who in range(contestants) for n in range(photos)]
        self.routes |= {path: picture(path) for path in paths}
        self.routes[f"/{name}/photo"] = lambda request: "".join(
            f'<li class="photo"><a href="{path}?{len(self.log)}"><img src="/thumb.gif"></a>' for path in paths
        )

    def source(self, **changes):
        """This portal's entry in a recipe."""
        return {
            "kind": "portal",
            "url": self.url("/versions"),
            "links": "ul.columns a",
            "pattern": r"(?P<label>[a-z]+)(?P<year>\d{4})$",
            "gallery": "{link}/photo",
            "images": "li.photo a",
            "group": r"/(?P<group>\d+)/[^/]+$",
            "cache_buster": r"^\d+$",
        } | changes

    def _index(self, request):
        return '<ul class="columns">' + "".join(f'<li><a href="{link}">contest</a>' for link in self.links) + "</ul>"


class Engines(Site):
    """All five engines at their own paths, with robots.txt rules like theirs. Give `url()` as a source's endpoint.

    `results` maps a keyword to how many pictures it has. Picture n is 100 + 10n pixels square, dates from year
    2000 + n, and is under CC BY when n is even and CC BY-SA when it is odd.
    """

    def __init__(self, results, repeat_first_page=False, **options):
        routes = {
            "/robots.txt": "User-agent: *\nDisallow: /w/\nDisallow: /v1/\nDisallow: /images/\nDisallow: /search\n",
            "/w/api.php": self._wikimedia,
            "/v1/images/": self._openverse,
            "/images/async": self._bing,
            "/search/acjson": self._baidu,
            "/search": self._google,
        }
        super().__init__(routes, fallback=self._picture, **options)
        self.results, self._repeat = results, repeat_first_page
        self.keywords = []  # as they arrived, decoded once

    def _page(self, keyword, start, size):
        self.keywords.append(keyword)
        start = 0 if self._repeat else start
        numbers = range(start, min(start + size, self.results.get(keyword, 0)))
        return {n: self.url(f"/pictures/{keyword.encode().hex()}/{n}.jpg") for n in numbers}

    def _picture(self, request):
        if not request.path.startswith("/pictures/"):
            return status(404)
        side = 100 + 10 * int(request.path.rpartition("/")[2].partition(".")[0])
        return picture(request.path, (side, side))

    def _wikimedia(self, request):
        keyword = request.query["gsrsearch"].removesuffix(" filetype:bitmap")
        start, size = int(request.query.get("gsroffset", 0)), int(request.query["gsrlimit"])
        pages = []
        for n, url in self._page(keyword, start, size).items():
            about = {
                "Artist": '<a href="//example.invalid/user">Author &amp; Co</a>',
                "License": "cc-by-sa-4.0" if n % 2 else "cc-by-2.0",
                "LicenseShortName": "CC BY-SA 4.0" if n % 2 else "CC BY 2.0",
            }
            info = {"url": url, "thumburl": url, "width": 100 + 10 * n, "height": 100 + 10 * n}
            info |= {"timestamp": f"{2000 + n}-06-01T12:00:00Z", "descriptionurl": self.url(f"/wiki/File:{n}.jpg")}
            info["extmetadata"] = {name: {"value": value} for name, value in about.items()}
            pages.insert(0, {"index": n + 1, "imageinfo": [info]})
        reply = {"batchcomplete": True} | ({"query": {"pages": pages}} if pages else {})
        if self._repeat or start + size < self.results.get(keyword, 0):
            reply["continue"] = {"gsroffset": start + size, "continue": "gsroffset||"}
        return reply

    def _openverse(self, request):
        keyword, page, size = request.query["q"], int(request.query["page"]), int(request.query["page_size"])
        if size > 20 or page * size > 240:
            return status(401, body=b'{"detail": "pagination depth may not exceed 240 for anonymous requests"}')
        results = [
            {"url": url, "width": 100 + 10 * n, "height": 100 + 10 * n, "creator": "Author & Co"}
            | {"license": "by-sa" if n % 2 else "by", "license_version": "4.0" if n % 2 else "2.0"}
            | {"foreign_landing_url": self.url(f"/photo/{n}")}
            for n, url in self._page(keyword, (page - 1) * size, size).items()
        ]
        return {"page_count": 99 if self._repeat else -(-self.results.get(keyword, 0) // size), "results": results}

    def _bing(self, request):
        urls = self._page(request.query["q"], int(request.query["first"]), 35).values()
        marks = (html.escape(json.dumps({"murl": url, "purl": self.url(f"/{quote(url)}")})) for url in urls)
        return "<html>" + "".join(f'<div class="imgpt"><a class="iusc" m="{mark}"></a></div>' for mark in marks)

    def _baidu(self, request):
        urls = self._page(request.query["word"], int(request.query["pn"]), 30).values()
        return {"data": [*({"hoverURL": url} for url in urls), {}]}

    def _google(self, request):
        urls = self._page(request.query["q"], int(request.query["start"]), 100).values()
        return f"<html><script>AF_initDataCallback({json.dumps([[url, 1, 1] for url in urls])})</script></html>"


class Commons(Site):
    """Wikimedia Commons with its limits, and an Openverse that links its originals. Give `url()` as the endpoint.

    `files` maps a keyword to the sizes of its files, each of which has an old revision. Every `busy_every`th search
    is too busy. `refused` holds the paths that were turned away for breaking a rule.
    """

    WIDTHS = (20, 40, 60, 120, 250, 330, 500, 960, 1280, 1920, 3840)

    def __init__(self, files, busy_every=0, **options):
        routes = {
            "/robots.txt": "User-agent: *\nDisallow: /w/\nDisallow: /v1/\n",
            "/w/api.php": self._with_contact(self._search),
            "/v1/images/": self._openverse,
        }
        super().__init__(routes, fallback=self._with_contact(self._file), **options)
        self._names = {word: [f"{word.encode().hex()}_{n}.jpg" for n in range(len(files[word]))] for word in files}
        self._sizes = {name: size for word in files for name, size in zip(self._names[word], files[word], strict=True)}
        self._busy_every = busy_every
        self.refused = []

    def original(self, name, folder="a/ab"):
        return self.url(f"/wikipedia/commons/{folder}/{name}")

    def _refuse(self, request, code, headers=None):
        self.refused.append(request.path)
        return status(code, headers)

    def _with_contact(self, route):
        return lambda request: (
            route if re.search("@|http", request.headers["User-Agent"]) else self._refuse(request, 403)
        )

    def _file(self, request):
        if not request.path.startswith("/wikipedia/"):
            return status(404)
        match = re.fullmatch(r"/wikipedia/commons/thumb/.*/([^/]+)/(\d+)px-\1", urlsplit(request.path).path)
        if not match or int(match[2]) not in self.WIDTHS:
            return self._refuse(request, 429, {"Retry-After": 600})
        width, (full_width, full_height) = int(match[2]), self._sizes[match[1]]
        if width >= full_width:
            return self._refuse(request, 400)
        return picture(match[1], (width, round(full_height * width / full_width)))

    def _search(self, request):
        if self._busy_every and self.count("/w/api.php") % self._busy_every == 0:
            return {"error": {"code": "cirrussearch-too-busy-error", "info": "Search is currently too busy."}}
        names = self._names.get(request.query["gsrsearch"].removesuffix(" filetype:bitmap"), [])
        start, size = int(request.query.get("gsroffset", 0)), int(request.query["gsrlimit"])
        pages = [
            {"index": start + n + 1, "imageinfo": [self._info(name, request.query)]}
            for n, name in enumerate(names[start : start + size])
        ]
        reply = {"query": {"pages": pages}} if pages else {}
        if len(pages) == 1:  # MediaWiki offers a file's history only when the file is alone
            reply["continue"] = {"iistart": "2010-01-01T00:00:00Z", "gsroffset": start, "continue": "gsroffset||"}
        elif start + size < len(names):
            reply["continue"] = {"gsroffset": start + size, "continue": "gsroffset||"}
        return reply

    def _info(self, name, query):
        (width, height), asked = self._sizes[name], int(query["iiurlwidth"])
        folder = "archive/a/ab" if "iistart" in query else "a/ab"
        marks = "?utm_source=commons.wikimedia.org&utm_campaign=imageinfo&utm_content="
        thumburl = f"{self.original(name, folder)}{marks}thumbnail_unscaled"
        if asked < width:
            thumburl = f"{self.original(name, f'thumb/{folder}')}/{asked}px-{name}{marks}thumbnail"
        about = {"Artist": {"value": "Author"}, "LicenseShortName": {"value": "CC BY 2.0"}}
        info = {"url": f"{self.original(name, folder)}{marks}original", "thumburl": thumburl}
        return info | {"width": width, "height": height, "timestamp": "2020-06-01T12:00:00Z", "extmetadata": about}

    def _openverse(self, request):
        page, size = int(request.query["page"]), int(request.query["page_size"])
        if size > 20 or page * size > 240:
            return self._refuse(request, 401)
        names = self._names.get(request.query["q"], [])[::-1]  # it ranks them its own way
        results = [
            {"url": self.original(name), "width": self._sizes[name][0], "height": self._sizes[name][1]}
            | {"creator": "Author", "license": "by", "license_version": "2.0"}
            for name in names[(page - 1) * size : page * size]
        ]
        return {"page_count": -(-len(names) // size), "results": results}
