"""The recipe's root, and its sections about classes and splits."""

import re
import unicodedata
from datetime import datetime
from typing import Annotated, Literal, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, ValidationError, model_validator

from picmill.core.errors import UserError
from picmill.recipe.base import Section
from picmill.recipe.crawl import Crawl
from picmill.recipe.gate import Gate
from picmill.recipe.model import Model
from picmill.recipe.pictures import Copies, Faces, Pictures
from picmill.recipe.sources import Source

Label = Annotated[str, AfterValidator(lambda label: unicodedata.normalize("NFC", label))]


def project_name(name: str) -> str:
    """A name is a folder in the store, so it may not climb out of it."""
    name = unicodedata.normalize("NFC", name)
    if not re.fullmatch(r"\w[\w.\- ]{0,63}", name):
        raise ValueError("a name is up to 64 letters, digits, spaces, '.', '_' or '-', starting with a letter or digit")
    return name


def _cron_line(line: str) -> str:
    try:
        CronSim(line, datetime.now())
    except CronSimError as error:
        raise ValueError(f"not a cron line such as '0 3 * * *' ({error})") from None
    return line


class Classes(Section):
    min_years: int = Field(0, ge=0)
    """Drop classes seen in fewer years."""
    min_images: int = Field(0, ge=0)
    """Drop classes with fewer usable pictures, copies counted once."""
    include: list[Label] = []
    """Keep these classes only."""
    exclude: list[Label] = []
    """Drop these classes."""


class Split(Section):
    by: Literal["random", "year", "source"] | None = None
    """`year` tests on each class's newest year. The default is `source` where the data has a split, else `random`."""
    val: float = Field(0.1, ge=0, lt=1)
    """The validation share, where the data gives no validation split."""
    test: float = Field(0.2, gt=0, lt=1)
    """The test share, where neither the data nor the year gives the test split."""
    seed: int = 0
    """Another seed deals the sides afresh."""
    scenes: bool = True
    """Find pictures of one thing or moment, such as the frames of a video, and keep them on one side."""
    keep_leaks: bool = False
    """For benchmarks only: leave copies and leaks in. Every score made this way is labelled so."""

    @model_validator(mode="after")
    def _leaves_training_data(self) -> Self:
        if self.val + self.test >= 1:
            raise ValueError("val and test leave nothing to train on; their sum must be below 1")
        return self


class Recipe(Section):
    name: Annotated[str, AfterValidator(project_name)]
    """The project's name in the store."""
    sources: list[Source] = Field(min_length=1)
    """Where the pictures come from."""
    crawl: Crawl = Field(default_factory=Crawl)
    """How sites are asked."""
    pictures: Pictures = Field(default_factory=Pictures)
    """How pictures are stored for training."""
    faces: Faces | None = None
    """Crop faces. Leave out for whole pictures."""
    copies: Copies = Field(default_factory=Copies)
    """How copies are found."""
    classes: Classes = Field(default_factory=Classes)
    """Which classes are kept. By default, all."""
    split: Split = Field(default_factory=Split)
    """How pictures are divided into training, validation and test."""
    model: Model = Field(default_factory=Model)
    """What is trained."""
    compare: list[Model] = []
    """The models that `picmill compare` trains, which share `model`'s task, seed and time limit."""
    gate: Gate = Field(default_factory=Gate)
    """When a new model replaces the current one."""
    schedule: Annotated[str, AfterValidator(_cron_line)] = "0 3 * * *"
    """When the watch deployment looks for new pictures: a cron line, in UTC."""
    dask: str | None = None
    """A Dask scheduler's address, such as `tcp://10.0.0.5:8786`. Batch tasks then run on its workers."""
    generated: bool = False
    """The pictures are generated, and the report says so."""

    def choosing(self, preset: str | None, split: str | None) -> "Recipe":
        data = self.model_dump(mode="json")
        data["model"]["preset"], data["split"]["by"] = preset or self.model.preset, split or self.split.by
        try:
            return Recipe.model_validate(data)
        except ValidationError as error:
            fault = error.errors()[0]
            raise UserError(f"The {'preset' if 'preset' in fault['loc'] else 'split'}: {fault['msg']}.") from None
