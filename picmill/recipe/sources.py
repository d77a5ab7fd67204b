"""Where a recipe's pictures come from."""

import io
import re
from collections.abc import Iterable
from datetime import date
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from picmill.core.reasons import Reason
from picmill.recipe.base import Location, Pattern, Section


def _web_address(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give a full address that starts with http:// or https://")
    if "@" in parts.netloc:
        raise ValueError("picmill does not log in to sites: remove the user name and password")
    return value


def _names_parts(value: str) -> str:
    names = re.compile(value).groupindex.keys()
    if not names or names - {"label", "year", "group", "split"}:
        raise ValueError("name what it captures label, year, group or split, as in (?P<year>\\d{4})")
    return value


def _captures(value: str) -> str:
    if not re.compile(value).groups:
        raise ValueError("it must capture the group, as in (?P<group>\\d+)")
    return value


def _known_encoding(value: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), value)
    except LookupError:
        raise ValueError("not an encoding; usual ones are utf-8, utf-16, cp1252 and cp932") from None
    return value


WebAddress = Annotated[str, AfterValidator(_web_address)]
NamingPattern = Annotated[Pattern, AfterValidator(_names_parts)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]
Text = Annotated[str, Field(min_length=1)]
Keywords = Annotated[
    list[Text], Field(min_length=1), BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
Licence = Literal["cc0", "pdm", "by", "by-sa", "by-nd", "by-nc", "by-nc-sa", "by-nc-nd"]


class Named(Section):
    """What every source can say about its pictures' classes, groups and years."""

    pattern: NamingPattern | None = None
    """A regular expression on each picture's path or URL. It captures any of `label`, `group`, `year` and `split`."""
    aliases: dict[str, Text] = {}
    """Classes to rename or merge, such as `{missaoyama: aoyama}` or `{0: angry}`."""

    remote: ClassVar[bool] = False  # its pictures can change while nothing on this machine does
    names_files: ClassVar[bool] = False  # its pattern is matched against names that the user's files may have
    listings: ClassVar[str] = "keywords"  # what a preview calls its remote listings

    def describe(self: Any) -> str:
        """The origin that its items show. A source with no `path` gives its own."""
        return f"{self.kind} {PurePath(self.path).name}"

    def address(self) -> str | None:
        """The server that the recipe itself names, if any."""
        return None

    def size_fault(self, width: int, height: int) -> Reason | None:
        """Why a picture is outside the sizes that the source asks for."""
        return None


class Remote(Named):
    cache_buster: Pattern | None = None
    """The part of a URL's query that changes while the picture does not, such as `v=\\d+`, or `.*` for all of it."""

    remote = True


class Folder(Named):
    """Class folders, optionally under train/, val/ and test/."""

    kind: Literal["folder"] = "folder"
    """The kind of source."""
    path: Location
    """A folder, a zip or tar archive, or `s3://bucket/prefix`."""
    groups: bool = True
    """Whether a folder inside a class folder is a group, as in `class/person/photo.jpg`."""
    encoding: Encoding = "utf-8"
    """The encoding of an archive's file names, where the archive does not state it."""

    names_files = True


class Portal(Remote):
    """A site with an index page that links to one gallery per contest."""

    kind: Literal["portal"] = "portal"
    """The kind of source."""
    url: WebAddress
    """The index page."""
    links: Text | None = None
    """A CSS selector for one link per contest. Leave it out when `url` is itself the only gallery."""
    pattern: NamingPattern | None = None
    """A regular expression on that link, less any trailing slash, that captures `label` and `year`. Links that it
    does not match are passed over."""
    gallery: Text = "{link}"
    """The gallery's address. `{link}` is the absolute link with no trailing slash."""
    images: Text
    """A CSS selector for the pictures in a gallery: links to them, `img` elements, or elements around those."""
    group: Annotated[Pattern, AfterValidator(_captures)] | None = None
    """A regular expression on a picture's path that captures the contestant, within the contest."""
    next: Text | None = None
    """A CSS selector for the link to the next page of the index or of a gallery. By default, `rel="next"` links are
    followed, in a gallery only while they stay under the contest's link."""
    off_site: bool = False
    """Whether to follow contest links that lead to other sites."""

    listings = "contests"

    def describe(self) -> str:
        return f"portal {urlsplit(self.url).hostname}"

    def address(self) -> str:
        return self.url

    @model_validator(mode="after")
    def _gallery_uses_link(self) -> Self:
        if "{link}" not in self.gallery:
            raise ValueError("gallery must hold {link}, as in '{link}/photo'")
        return self


class Columns(Section):
    """Column names. Case, spaces and punctuation do not matter. One that is left out is found by its usual names."""

    url: Text | None = None
    """The picture's address, in a `urls` source."""
    path: Text | None = None
    """The picture's file, in a `table` source."""
    pixels: Text | None = None
    """Grey levels from 0 to 255, row by row and separated by spaces, in a `table` source."""
    label: Text | None = None
    """The class."""
    split: Text | None = None
    """train, val or test, in any usual spelling."""
    group: Text | None = None
    """The person or object shown. A group's pictures stay on one side of the split."""
    year: Text | None = None
    """The year, or a date."""
    licence: Text | None = None
    """The picture's licence."""
    author: Text | None = None
    """Whom to credit."""


class Tabular(Named):
    path: Location
    """The file: CSV, TSV or text, gzipped or not, or Parquet."""
    columns: Columns = Columns()
    """Which column holds what."""
    encoding: Encoding = "utf-8-sig"
    """The file's encoding, such as utf-16, cp1252 or cp932. The default reads UTF-8."""

    names_files = True


class Urls(Tabular, Remote):
    """A list of picture addresses."""

    kind: Literal["urls"] = "urls"
    """The kind of source."""


class Table(Tabular):
    """A table with a column of file paths, or of pixels as in FER2013."""

    kind: Literal["table"] = "table"
    """The kind of source."""
    root: Location | None = None
    """The folder that relative paths start at. By default, the table's own."""
    width: int | None = Field(None, gt=0)
    """The width of the pictures in a pixel column. By default they are square."""


class Idx(Named):
    """MNIST's file format."""

    kind: Literal["idx"] = "idx"
    """The kind of source."""
    path: Location
    """The folder that holds the image and label files, gzipped or not."""
    transpose: bool = False
    """Swap rows and columns, as EMNIST needs."""


class Adience(Named):
    """The Adience faces, with their five fold files."""

    kind: Literal["adience"] = "adience"
    """The kind of source."""
    path: Location
    """The folder that holds `fold_0_data.txt` to `fold_4_data.txt`, and `faces/` or `aligned/`."""
    labels: Literal["groups", "ranges"] = "groups"
    """`groups` is child, young, middle_aged and old. `ranges` is the eight ranges that published scores use."""
    test_fold: int = Field(0, ge=0, le=4)
    """The fold that is the test split."""
    encoding: Encoding = "utf-8-sig"
    """The fold files' encoding."""


class Search(Remote):
    """An image search engine."""

    kind: Literal["search"] = "search"
    """The kind of source."""
    engine: Literal["wikimedia", "openverse", "bing", "baidu", "google"]
    """wikimedia and openverse are documented APIs, and wikimedia needs `crawl.contact`. The others are result
    pages, read with icrawler."""
    classes: dict[Text, Keywords] = Field(min_length=1)
    """Each class with its keyword, or a list of them."""
    count: int = Field(100, ge=1, le=100_000)
    """Pictures wanted for each class, shared between its keywords."""
    min_size: int | None = Field(None, gt=0)
    """The least that a picture's shorter side may be, in pixels."""
    max_size: int | None = Field(None, gt=0)
    """The most that a picture's longer side may be, in pixels."""
    since: date | None = None
    """Only pictures from this day on (wikimedia, by upload date, and google)."""
    until: date | None = None
    """Only pictures up to this day (wikimedia, by upload date, and google)."""
    recent: Literal["day", "week", "month", "year"] | None = None
    """Only pictures from the past day, week, month or year (bing and google)."""
    licences: list[Licence] = []
    """Only pictures under these licences (wikimedia and openverse). `pdm` is the public domain."""
    ignore_robots: bool = False
    """Read this engine's result pages though its robots.txt bars them. Pictures still obey their own site's rules."""
    endpoint: WebAddress | None = None
    """A server to ask in place of the engine's own, such as a mirror. The engine's usual path is added to it."""

    @model_validator(mode="after")
    def _engine_can_filter(self) -> Self:
        able = {
            "since": ("wikimedia", "google"),
            "until": ("wikimedia", "google"),
            "recent": ("bing", "google"),
            "licences": ("wikimedia", "openverse"),
        }
        for name, engines in able.items():
            if getattr(self, name) and self.engine not in engines:
                raise ValueError(f"{self.engine} has no `{name}` filter; {' and '.join(engines)} do")
        if self.recent and (self.since or self.until):
            raise ValueError("give either `recent` or `since` and `until`")
        if self.since and self.until and self.since > self.until:
            raise ValueError("`since` is after `until`")
        if self.min_size and self.max_size and self.min_size > self.max_size:
            raise ValueError("`min_size` is above `max_size`")
        return self

    def describe(self) -> str:
        return f"search {self.engine}"

    def address(self) -> str | None:
        return self.endpoint

    def size_fault(self, width: int, height: int) -> Reason | None:
        if self.min_size and min(width, height) < self.min_size:
            return Reason.TOO_SMALL
        return Reason.TOO_LARGE if self.max_size and max(width, height) > self.max_size else None


Source = Annotated[Folder | Portal | Urls | Search | Table | Idx | Adience, Field(discriminator="kind")]


def own_hosts(sources: Iterable[Source]) -> list[str]:
    """The hosts that the recipe itself names, which may be private. Those inside a URL list are not among them."""
    return [str(urlsplit(address).hostname) for source in sources if (address := source.address())]
