"""The page to drop a picture on, and the page of the API. They need no token, and so hold nothing of the model."""

from typing import Any

from picmill.core.wording import NONE_OF_THESE
from picmill.report.markup import render_served

_PACKAGE = "picmill.serving"


def drop_page(has_token: bool) -> str:
    return render_served(_PACKAGE, "drop.html", script="drop.js", has_token=has_token, none_of_these=NONE_OF_THESE)


def api_page(openapi: dict[str, Any], has_token: bool) -> str:
    return render_served(_PACKAGE, "api.html", api=openapi, has_token=has_token, kind=_kind)


def _kind(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(_kind, schema["anyOf"]))
    if "enum" in schema:
        return " or ".join(f'"{value}"' for value in schema["enum"])
    inner = schema.get("items") or schema.get("additionalProperties")
    return f"{schema['type']} of {_kind(inner)}" if isinstance(inner, dict) else str(schema["type"])
