"""What the flows share: their options, and the fields of their run forms."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from inspect import signature
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, cast

from prefect import Flow, flow
from pydantic import Field

from picmill.core import progress
from picmill.core.errors import Incomplete, PicmillError, StoreChanged
from picmill.store.project import Project
from picmill.tasks.artifacts import show_progress
from picmill.tasks.notices import notify_failure
from picmill.tasks.running import running
from picmill.tasks.telling import conclude, for_a_form, titled

P = ParamSpec("P")
R = TypeVar("R")

REPLANS = 2

ProjectName = Annotated[str, Field(description="The project, as named in its recipe.")]
StoreAddress = Annotated[str, Field(description="A folder or s3://bucket/prefix. Empty: the worker's PICMILL_STORE.")]
RecipeVersion = Annotated[str, Field(description="A stored recipe's version, or its start. Empty: the project's own.")]
DatasetVersion = Annotated[
    str, Field(description="A dataset version from a run's log, or its start. Empty: the newest.")
]
ModelVersion = Annotated[str, Field(description="A model version from a run's log, or its start. Empty: the newest.")]
PresetOnce = Annotated[
    Literal["recipe", "fast", "balanced", "best"],
    Field(description="How to trade time for accuracy, in this run only. recipe: as the recipe says."),
]
SplitOnce = Annotated[
    Literal["recipe", "random", "year", "source"],
    Field(description="What the test split is chosen by, in this run only. recipe: as the recipe says."),
]


def picmill_flow(name: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    def decorate(steps: Callable[P, R]) -> Flow[P, R]:
        @wraps(steps)
        def run(*arguments: Any, **fields: Any) -> R:
            given = signature(steps).bind(*arguments, **fields).arguments
            # What is pasted into a form often ends in a new line. A project's name may end in a space.
            texts = {field: value for field, value in given.items() if isinstance(value, str)}
            given |= {field: text.strip("\r\n\t" if field == "project" else None) for field, text in texts.items()}
            with running(), titled(f"{name} {given['project']}"):
                try:
                    return cast(Callable[..., R], steps)(**given)
                except PicmillError as error:
                    conclude("incomplete" if isinstance(error, Incomplete) else "failed")
                    if (reworded := for_a_form(str(error))) != str(error):
                        raise type(error)(reworded) from None
                    raise

        options: dict[str, Any] = {"on_failure": [notify_failure], "on_crashed": [notify_failure]}
        return flow(name=f"picmill-{name}", persist_result=False, **options)(run)

    return decorate


def chosen(project: Project, recipe: str, preset: str = "recipe", split: str = "recipe") -> str:
    """The version of the recipe with a form's choices."""
    return project.variant(recipe, *(None if choice == "recipe" else choice for choice in (preset, split)))


def replanning(steps: Callable[[], R]) -> R:
    """Run the steps, and again if `forget` took objects from under them. What was done is not done twice."""
    with progress.showing(show_progress):
        for _ in range(REPLANS):
            with suppress(StoreChanged):
                return steps()
        return steps()
