"""The order of a build's stages. It imports no Prefect, so the benchmarks time this very order without it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, TypeVarTuple

from picmill.dataset.build import Build, list_sources, unchanged, unprepared, unsigned
from picmill.dataset.gaps import check_arrivals
from picmill.dataset.originals import fetch_lane, lanes
from picmill.dataset.preparing import prepare_batch
from picmill.dataset.publishing import publish
from picmill.dataset.relating import Relating, sign_batch

A = TypeVarTuple("A")
R = TypeVar("R")


class Runner(Protocol):
    def once(self, work: Callable[[*A], R], *arguments: *A) -> R: ...

    def each(self, work: Callable[..., R], batches: Sequence[Any], dask: str | None, **shared: Any) -> list[R]: ...


@dataclass(frozen=True)
class Built:
    dataset: str
    recipe: str
    fetched: int
    decoded: int


def run_stages(run: Runner, build: Build, accept_loss: bool) -> Built:
    project, recipe, dask = build.project, build.recipe, build.recipe.dask
    listing = run.once(list_sources, build)
    if record := unchanged(build, listing):
        return Built(record.version, build.recipe_version, 0, 0)
    fetched, decoded = listing.stored, 0
    for sweep in (False, True):
        downloads = lanes(project, recipe, listing.wanted, build.started, sweep)
        for done in run.each(fetch_lane, downloads, dask, project=project, recipe=recipe):
            fetched, decoded = fetched + done[0], decoded + done[1]
    outcomes = run.once(check_arrivals, build, listing, accept_loss)
    decoded += sum(run.each(prepare_batch, unprepared(build, outcomes), dask, project=project, recipe=recipe))
    run.each(sign_batch, unsigned(build), dask, project=project, ledger=build.relating.signatures)
    relations = run.once(Relating.among_signed, build.relating)
    return Built(run.once(publish, build, listing, outcomes, relations).version, build.recipe_version, fetched, decoded)
