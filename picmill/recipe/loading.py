"""From a YAML file or a folder to a recipe, with mistakes explained."""

import difflib
import re
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from picmill.core.errors import UserError
from picmill.recipe.recipe import Recipe

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000  # with aliases expanded


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, where YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# Classes are often called yes, no or 007, so only true and false are booleans, and numbers stay as written
# until the field that takes them says what they are.
_Loader.add_constructor(
    "tag:yaml.org,2002:bool", lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value)
)
_Loader.add_constructor(
    "tag:yaml.org,2002:int",
    lambda _, node: int(node.value) if re.fullmatch(r"-?(0|[1-9]\d{0,18})", node.value) else node.value,
)


def load_recipe(path: Path) -> Recipe:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is not a recipe: it is over 1 MB. Give a YAML recipe or a folder of pictures.")
    try:
        data = yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not UTF-8 or UTF-16 text. Save the recipe as UTF-8.") from None
    except (RecursionError, ValueError) as error:
        raise UserError(f"{path}: not valid YAML: {error}.") from None
    if not isinstance(data, dict):
        raise UserError(f"{path} is not a recipe: it needs `name` and `sources`. `picmill init folder` writes one.")
    pending = [data]
    for count, value in enumerate(pending):
        if count + len(pending) > MAX_VALUES:
            raise UserError(f"{path} expands to over {MAX_VALUES:,} values. Put long lists in a `urls` source.")
        if isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)
    if "faces" in data and data["faces"] is None:
        raise UserError(f"{path}: `faces` is empty. Write `faces: {{}}` to crop faces, or leave the key out.")
    return parse_recipe(data, str(path), path.resolve().parent)


def folder_recipe(folder: Path, name: str | None) -> Recipe:
    folder = folder.resolve()
    name = name or re.sub(r"[^\w.\- ]+", "-", folder.name).strip(".- ")[:64]
    return parse_recipe({"name": name, "sources": [{"kind": "folder", "path": str(folder)}]}, str(folder))


def parse_recipe(data: dict[str, Any], origin: str, folder: Path | None = None) -> Recipe:
    try:
        return Recipe.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        problems = error.errors()
        meant = {(*problem["loc"][:-1], _likely_key(problem)) for problem in problems}
        lines = [_explain(p) for p in problems if not (p["type"] == "missing" and p["loc"] in meant)]
        raise UserError("\n".join(f"{origin}: {line}" for line in list(dict.fromkeys(lines))[:10])) from None


def sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from sections_in(argument)


def _follow(location: tuple[int | str, ...]) -> tuple[str, list[type[BaseModel]]]:
    """A place as the user would write it, and the sections that may stand there."""
    sections: list[type[BaseModel]] = [Recipe]
    written = ""
    for part in location:
        if isinstance(part, int):
            written += f"[{part}]"
        elif len(sections) > 1:  # pydantic puts a source's kind in the location
            sections = [section for section in sections if part in get_args(section.model_fields["kind"].annotation)]
        elif sections:
            written += f".{part}"
            field = sections[0].model_fields.get(part)
            sections = list(sections_in(field.annotation)) if field else []
    return written.lstrip("."), sections


def _keys_beside(problem: ErrorDetails) -> list[str]:
    return [key for section in _follow(problem["loc"][:-1])[1] for key in section.model_fields]


def _likely_key(problem: ErrorDetails) -> str | None:
    if problem["type"] != "extra_forbidden":
        return None
    return _closest(str(problem["loc"][-1]), _keys_beside(problem))


def _closest(word: str, choices: list[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), choices, 1)), None)


def _explain(problem: ErrorDetails) -> str:
    place = _follow(problem["loc"])[0]
    context = problem.get("ctx", {})
    match problem["type"]:
        case "extra_forbidden":
            likely = _likely_key(problem)
            hint = f"Did you mean `{likely}`?" if likely else f"The keys here are {', '.join(_keys_beside(problem))}."
            return f"unknown key `{place}`. {hint}"
        case "missing":
            return f"the key `{place}` is required."
        case "union_tag_not_found":
            return f"`{place}` needs a `kind`, such as folder, portal or urls."
        case "model_type" | "model_attributes_type":
            return f"`{place}` takes keys and values, not {problem['input']!r:.60}."
        case "union_tag_invalid" | "literal_error":
            given = str(context.get("tag", problem["input"]))
            choices = context.get("expected_tags") or context["expected"]
            likely = _closest(given, re.findall(r"'([^']*)'", choices))
            hint = f"Did you mean `{likely}`?" if likely else f"Choose from {choices}."
            return f"`{place}{'.kind' if 'tag' in context else ''}` cannot be `{given:.60}`. {hint}"
    return f"`{place}`: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."
