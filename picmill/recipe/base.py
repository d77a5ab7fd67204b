"""What every section of a recipe shares."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Section(BaseModel):
    """A field's docstring is its help text in the recipe reference and the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )


def _from_recipe_folder(value: str, info: ValidationInfo) -> str:
    if value.startswith("s3://"):
        return value
    folder: Path = (info.context or {}).get("folder") or Path.cwd()
    return str((folder / Path(value).expanduser()).resolve())


def _compiles(value: str) -> str:
    try:
        re.compile(value)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return value


Location = Annotated[str, AfterValidator(_from_recipe_folder)]
Pattern = Annotated[str, AfterValidator(_compiles)]
