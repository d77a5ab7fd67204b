"""What the flows share: their options, and the fields of their run forms."""

from collections.abc import Callable
from typing import Annotated, ParamSpec, TypeVar

from prefect import Flow, flow
from pydantic import Field

from picmill import progress
from picmill.errors import StoreChanged
from picmill.tasks.artifacts import show_progress
from picmill.tasks.notices import notify_failure

P = ParamSpec("P")
R = TypeVar("R")

REPLANS = 2

ProjectName = Annotated[str, Field(description="The project, as named in its recipe.")]
StoreAddress = Annotated[str, Field(description="A folder or s3://bucket/prefix. Empty: the worker's PICMILL_STORE.")]
RecipeVersion = Annotated[str, Field(description="A stored recipe's version. Empty: the project's newest.")]
DatasetVersion = Annotated[str, Field(description="A dataset version, from `picmill status`. Empty: the newest.")]
ModelVersion = Annotated[str, Field(description="A model version, from `picmill status`. Empty: the newest.")]


def picmill_flow(name: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    return flow(
        name=f"picmill-{name}",
        flow_run_name=f"{name} {{project}}",
        persist_result=False,
        on_failure=[notify_failure],
        on_crashed=[notify_failure],
    )


def replanning(steps: Callable[[], R]) -> R:
    """Run the steps, and again if `forget` took objects from under them. What was done is not done twice."""
    with progress.showing(show_progress):
        for _ in range(REPLANS):
            try:
                return steps()
            except StoreChanged:
                continue
        return steps()
