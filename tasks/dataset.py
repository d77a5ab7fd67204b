"""A build's stages as tasks."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, TypeVarTuple

from prefect.utilities.annotations import quote  # noqa: TID251 - its docs import it from here

from picmill.core.reasons import Reason
from picmill.dataset.build import list_sources
from picmill.dataset.gaps import check_arrivals
from picmill.dataset.originals import fetch_lane
from picmill.dataset.preparing import prepare_batch
from picmill.dataset.publishing import publish
from picmill.dataset.relating import Relating, sign_batch
from picmill.store.project import Project
from picmill.store.records import DatasetRecord
from picmill.tasks.artifacts import show_table
from picmill.tasks.running import run_each, stage

A = TypeVarTuple("A")
R = TypeVar("R")

_NAMES: dict[object, str] = {
    list_sources: "list",
    fetch_lane: "fetch",
    check_arrivals: "check what arrived",
    prepare_batch: "decode and crop",
    sign_batch: "sign",
    Relating.among_signed: "find copies and scenes",
    publish: "screen, split and publish",
}
_TITLES: dict[object, str] = {fetch_lane: "Fetching", prepare_batch: "Decoding", sign_batch: "Signing"}


def once(work: Callable[..., R], *arguments: *A) -> R:
    """Beside the flow, where the user's files are. Unquoted, every input would be searched for futures."""
    return stage(_NAMES[work])(work)(*map(quote, arguments))


def each(work: Callable[..., R], batches: Sequence[Any], dask: str | None, **shared: Any) -> list[R]:
    return run_each(_TITLES[work], stage(_NAMES[work])(work), batches, dask, **shared)


def show_dataset(project: Project, record: DatasetRecord) -> None:
    rows = [{"Outcome": side, "Inputs": count, "Meaning": "kept"} for side, count in record.splits.items()]
    rows += [{"Outcome": why, "Inputs": count, "Meaning": Reason(why).meaning} for why, count in record.dropped.items()]
    show_table(project.name, "dataset", f"where the {record.found:,} inputs of dataset {record.version} went", rows)
