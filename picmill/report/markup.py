"""What the pages share: templates that escape everything, a policy that allows no request, and thumbnails."""

import base64
import hashlib
import html
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

import jinja2
from markupsafe import Markup

from picmill.core import wording
from picmill.core.files import data_address
from picmill.core.item import Item

if TYPE_CHECKING:
    from PIL import Image

Pictures = Callable[[Sequence[str]], Mapping[str, bytes]]  # encoded pictures by `Item.picture`

_REPORT = "picmill.report"


def render(template: str, *, script: str | None = None, **values: object) -> str:
    """A whole page. Its own style sheet and `script` are inlined, and are all that its policy lets run."""
    return _page(_REPORT, template, _asset(_REPORT, "style.css"), script, "", values)


def render_served(package: str, template: str, *, script: str | None = None, **values: object) -> str:
    """A page from the templates of another package, which adds its served.css. Its script may call its own server."""
    style = _asset(_REPORT, "style.css") + _asset(package, "served.css")
    return _page(package, template, style, script, "; connect-src 'self'", values)


def _page(package: str, template: str, style: Markup, script: str | None, more: str, values: dict[str, object]) -> str:
    code = _asset(package, script) if script else None
    policy = f"default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; style-src {_allow(style)}"
    if code:
        policy += f"; script-src {_allow(code)}{more}"
    return _environment(package).get_template(template).render(values, policy=policy, style=style, script=code)


def thumbnails(items: Iterable[Item], pictures: Pictures, side: int) -> dict[str, str]:
    """`data:` addresses by `Item.picture`, for those of the pictures that the store still holds."""
    from PIL import Image

    made = {}
    for name, data in pictures(sorted({item.picture for item in items if item.picture})).items():
        with Image.open(io.BytesIO(data)) as picture:
            picture.thumbnail((side, side), Image.Resampling.BILINEAR, reducing_gap=1.0)
            made[name] = jpeg_address(picture)
    return made


def jpeg_address(picture: "Image.Image") -> str:
    encoded = io.BytesIO()
    # A tiny picture is shown enlarged, where JPEG's blocks would be plain to see.
    picture.convert("RGB").save(encoded, "JPEG", quality=80 if max(picture.size) > 64 else 95)
    return data_address(encoded.getvalue(), "image/jpeg")


def markdown_text(text: str) -> str:
    """One line that Markdown shows as written."""
    return html.escape(re.sub(r"[\\`*_\[\]|~#$]|:(?=//)", r"\\\g<0>", " ".join(text.split())), quote=False)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *([markdown_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown_plot(title: str, svg: str) -> str:
    return f"![{title}]({data_address(svg.encode(), 'image/svg+xml')})"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _asset(package: str, name: str) -> Markup:
    return Markup((files(package) / "templates" / name).read_text(encoding="utf-8"))


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader(_REPORT)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=wording.percent,
        span=wording.span,
        points=wording.points,
        counted=wording.counted,
        duration=duration,
        number="{:,}".format,
    )
    return environment
