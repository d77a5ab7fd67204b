"""A small contest portal on loopback, with the real one's markup and generated pictures."""

import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from picmill.demo import drawing

HOST = "127.0.0.1"
YEARS = (2021, 2022, 2023, 2024)
# The difference to be learnt: most contestants dye their hair in their university's colour.
UNIVERSITIES: dict[str, drawing.Colour] = {
    "akane": (170, 50, 40),
    "kohaku": (205, 165, 60),
    "ruri": (45, 70, 160),
    "wakaba": (50, 130, 70),
}
LOYALTY = 0.9

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title></head>
<body><h1>{title}</h1>
<p>This is picmill's demo. The universities are invented and the pictures are generated: they show nobody.</p>
{body}
</body></html>
"""


class Portal:
    def __init__(self, address: str, universities: int, contestants: int, photos: int) -> None:
        self.url = f"{address}/versions"
        self.requests: list[str] = []  # every path asked for, in order
        self.files: dict[str, bytes] = {}  # what is served, by path
        self._universities = list(UNIVERSITIES)[:universities]
        self._contestants = contestants
        self._photos = photos
        self._contests: set[str] = set()

    def add_year(self, year: int) -> None:
        """Publish that year's contest of every university. A contest's pictures depend on its name alone."""
        for university in self._universities:
            contest = f"{university}{year}"
            links = []
            for name, data in _gallery(university, year, self._contestants, self._photos).items():
                path = f"/img/contests/{contest}/{name}.jpg"
                self.files[path] = data
                links.append(f'<li class="photo"><a href="{path}?{year}0401"><img src="{path}" alt=""></a></li>')
            self.files[f"/{contest}"] = _page(contest, [f'<li><a href="/{contest}/photo">Photos</a></li>'])
            self.files[f"/{contest}/photo"] = _page(f"{contest}: photos", links)
            self._contests.add(contest)
        contests = [f'<li><a href="/{contest}">{contest}</a></li>' for contest in sorted(self._contests)]
        self.files["/versions"] = _page("Contests", contests, "columns")


def _page(title: str, items: list[str], style: str = "list") -> bytes:
    return _PAGE.format(title=title, body="\n".join([f'<ul class="{style}">', *items, "</ul>"])).encode()


def _gallery(university: str, year: int, contestants: int, photos: int) -> dict[str, bytes]:
    """A contest's files by `contestant/number`: the portraits, then a copy and a file of no use."""
    chance = random.Random(f"{university}{year}")
    colours = list(UNIVERSITIES.values())
    looks = [
        drawing.new_look(chance, UNIVERSITIES[university] if chance.random() < LOYALTY else chance.choice(colours))
        for _ in range(contestants)
    ]
    pictures = {
        f"{contestant}/{number}": drawing.photo(chance, [look])
        for contestant, look in enumerate(looks, 1)
        for number in range(1, photos + 1)
    }
    files = {name: drawing.jpeg(picture) for name, picture in pictures.items()}
    turn = year + list(UNIVERSITIES).index(university)
    files[f"1/{photos + 1}"] = files["1/1"] if turn % 2 else drawing.jpeg(drawing.edited(pictures["1/1"]))
    useless = (
        drawing.jpeg(drawing.photo(chance, [looks[0], looks[-1]])),
        drawing.jpeg(drawing.photo(chance, looks[:1]))[:2000],
        drawing.jpeg(drawing.scenery(chance)),
        _page(f"{university}{year}: this photo has been removed", []),
    )
    files[f"{contestants}/{photos + 2}"] = useless[turn % len(useless)]
    return files


@contextmanager
def serve_portal(
    years: Sequence[int] = YEARS, port: int = 0, *, universities: int = 4, contestants: int = 8, photos: int = 2
) -> Iterator[Portal]:
    """Serve a contest for each university and year, with so many contestants and so many portraits of each."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True  # else each body waits 40 ms behind its headers

        def do_GET(self) -> None:
            portal.requests.append(self.path)
            path = self.path.partition("?")[0].rstrip("/") or "/versions"
            body = portal.files.get(path)
            if body is None:
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "image/jpeg" if path.endswith(".jpg") else "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Requests are in `Portal.requests`, not on the user's terminal."""

    with ThreadingHTTPServer((HOST, port), Handler) as server:
        portal = Portal(f"http://{HOST}:{server.server_port}", universities, contestants, photos)
        for year in years:
            portal.add_year(year)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        try:
            yield portal
        finally:
            server.shutdown()


def demo_recipe(url: str) -> dict[str, Any]:
    """The contest recipe for the portal whose index is at `url`."""
    portal = {
        "kind": "portal",
        "url": url,
        "links": "ul.columns a",
        "pattern": r"(?P<label>[a-z]+)(?P<year>\d{4})$",
        "gallery": "{link}/photo",
        "images": "li.photo a",
        "group": r"/(?P<group>\d+)/[^/]+$",
    }
    return {
        "name": "demo",
        "sources": [portal],
        "crawl": {"delay": 0},
        "faces": {"detector": "haar"},
        "split": {"by": "year"},
        "model": {"preset": "fast"},
    }
