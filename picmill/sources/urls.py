"""A list of picture addresses."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from picmill.core.errors import UserError
from picmill.core.input import Input
from picmill.core.reasons import Reason
from picmill.recipe.sources import Urls
from picmill.sources.files import bad_row, local
from picmill.sources.listing import Context
from picmill.sources.naming import Namer
from picmill.sources.rows import ABOUT, Cells, Wanted, read_rows
from picmill.web.urls import host_of, key_of, without_login

BARE_LINE = re.compile(r"""\s*(["']?)(https?://\S+?)\1(?:\s+(\S.*?))?\s*""", re.IGNORECASE)
PICTURE_SUFFIX = r"\.(?:jpe?g|png|gif|webp|bmp|tiff?|avif|heic)"


def list_inputs(source: Urls, context: Context) -> Iterator[Input]:
    path = local(source.path, "the list of URLs")
    is_text = not {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}

    def bare(line: str) -> Cells | None:
        """A URL alone on its line, or with its class after a space."""
        # URLs may hold commas, so only a header could say where this one ends.
        unsure = re.search(rf"{PICTURE_SUFFIX}[,;|]" if is_text else r"[,;|]", line, re.IGNORECASE)
        if (
            unsure
            and not re.fullmatch(r'\s*"[^"]*"\s*', line)
            and re.match(r"""\s*["']?https?://""", line, re.IGNORECASE)
        ):
            raise UserError(
                f"{path} has several columns but no header that names one `url`. Start it with a line such as "
                "url,label, or name the column under the source's `columns`."
            )
        match = BARE_LINE.fullmatch(line)
        if match and match[3] and re.search(rf"\t|://|{PICTURE_SUFFIX}$", match[3], re.IGNORECASE):
            return None  # a URL with a space in it, or more columns than two
        return {"url": match[2], "label": match[3]} if match else None

    namer = Namer(source)
    for line, row in read_rows(path, Wanted(["url"], ABOUT, dict(source.columns)), source.encoding, bare):
        written = row and row["url"]
        if not row or not written:
            yield bad_row(path, line, "no URL" if row else "its cells do not fit the columns")
            continue
        url = without_login(written)
        yield Input(
            source=url,
            key=key_of(url, source.cache_buster),
            licence=row.get("licence"),
            author=row.get("author"),
            reason=None if host_of(written) else Reason.BAD_URL,
            detail="picmill does not log in to sites" if url != written else None,
            **namer.names(unquote(url), f"{path}, line {line}", **row),
        )
    namer.finish(context, source.path, private=True)
