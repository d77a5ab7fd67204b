"""What a build's stages hand on, and what each still has to do, worked out from the store.

A stage changes nothing that it is given, so it can be run again with the same arguments.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from picmill.core import progress
from picmill.core.errors import PicmillError
from picmill.core.hashing import fingerprint
from picmill.core.input import Input
from picmill.core.reasons import Reason, Unusable
from picmill.dataset.listings import STORED_FIELDS, StoredListings
from picmill.dataset.originals import Intake, settled
from picmill.dataset.preparing import pictures_ledger
from picmill.dataset.relating import Relating
from picmill.recipe.recipe import Recipe
from picmill.sources.listing import Connect, Context, connector
from picmill.sources.registry import list_inputs
from picmill.store.forget_list import ForgetList
from picmill.store.integrity import mend
from picmill.store.lease import working
from picmill.store.ledger import Batch, Row, batches
from picmill.store.project import ORIGINALS, Project
from picmill.store.records import DatasetRecord, State

RESUME_SECONDS = 24 * 3600  # an interrupted crawl older than this reads its listings again
CLUSTER_BATCH = 256


@dataclass(frozen=True)
class Build:
    """What is fixed when a build starts."""

    project: Project
    recipe_version: str
    recipe: Recipe
    pictures: str  # the ledger of prepared pictures
    relating: Relating
    forgotten: ForgetList
    reviews: Mapping[str, Mapping[str, Any]]
    client: Connect  # one for every try at listing, so that a retry keeps each host's pace
    started: float
    crawl_started: float  # earlier than `started` when this build resumes an interrupted one
    refresh: bool = False
    quick: bool = False


@dataclass(frozen=True)
class Listing:
    inputs: Sequence[tuple[int, Input]]  # each with the position of its source in the recipe
    notes: Sequence[str]
    unread: Sequence[tuple[Input, float]]
    wanted: Sequence[Input] = ()  # the URLs to fetch
    stored: int = 0  # the local files that were new


@dataclass(frozen=True)
class Outcomes:
    rows: list[Row | None]  # for each input, how asking for it went


def _begun(project: Project, chosen: str | None) -> Build:
    version, now = project.recipe_version(chosen), time.time()
    recipe, forgotten, reviews = project.recipe(version), ForgetList(project.store), project.reviews()
    pictures, client = pictures_ledger(recipe), connector(recipe.sources, recipe.crawl)
    relating = Relating(project, pictures, recipe)
    return Build(project, version, recipe, pictures, relating, forgotten, reviews, client, now, now)


@contextmanager
def building(project: Project, recipe: str | None, refresh: bool = False, quick: bool = False) -> Iterator[Build]:
    """One build of a project at a time: a second waits, so that a site is never crawled at twice the rate."""
    with working(project, "build"):
        mend(project)
        build = _begun(project, recipe)

        def begin(state: State) -> None:
            if refresh or not state.crawl_started or state.crawl_started < build.started - RESUME_SECONDS:
                state.crawl_started = build.started
            if refresh and state.datasets:
                state.datasets[-1].inputs = None

        def end(state: State) -> None:
            state.crawl_started = None

        crawl_started = project.update(begin).crawl_started or build.started
        try:
            yield replace(build, crawl_started=crawl_started, refresh=refresh, quick=quick)
        except PicmillError:
            project.update(end)
            raise
        project.update(end)


def _listed(build: Build, take: Callable[[Input], None] = lambda entry: None) -> Listing:
    """`take` sees each input while its bytes can still be read."""
    inputs, notes, unread = [], list[str](), list[tuple[Input, float]]()
    for number, source in enumerate(build.recipe.sources):
        memory = StoredListings(build.project, source, build.forgotten, build.crawl_started, build.quick)
        for entry in list_inputs(source, Context(build.client, memory, build.quick, build.refresh, notes, unread)):
            if build.forgotten.covers(build.project.name, entry.key, entry.source, entry.group):
                entry = Input(source="", key="", reason=Reason.FORGOTTEN)
            inputs.append((number, replace(entry, read=None) if entry.read else entry))
            take(entry)
    return Listing(inputs, notes, unread)


def list_sources(build: Build) -> Listing:
    """List every source, and store the local files that are new."""
    is_settled, wanted = settled(build.project), dict[str, Input]()

    def take(entry: Input) -> None:
        advance(1)
        if entry.reason or (is_settled(entry) and not build.refresh):
            return
        if entry.read is None:
            wanted.setdefault(entry.key, entry)
            return
        try:
            intake.add(entry, entry.read())
        except Unusable as error:
            intake.add(entry, error)

    with Intake(build.project) as intake, progress.step("Listing") as advance:
        return replace(_listed(build, take), wanted=list(wanted.values()), stored=intake.count)


def inputs_fingerprint(build: Build, listing: Listing) -> str:
    """Equal fingerprints, with every input settled, give equal datasets."""
    inputs = [(number, [getattr(entry, name) for name in STORED_FIELDS]) for number, entry in listing.inputs]
    settings = build.recipe_version, build.relating.signatures, build.forgotten.version, build.reviews
    return fingerprint(*settings, listing.notes, inputs)


def unchanged(build: Build, listing: Listing) -> DatasetRecord | None:
    """The newest dataset, if the listing shows that building would only repeat it."""
    datasets = [] if listing.wanted or listing.stored else build.project.state().datasets
    return datasets[-1] if datasets and datasets[-1].inputs == inputs_fingerprint(build, listing) else None


def unchanged_on_disk(project: Project, recipe: str) -> DatasetRecord | None:
    """As `unchanged`, for a recipe of local sources, found without writing or starting anything."""
    build, state = _begun(project, recipe), project.state()
    if state.damaged or not state.datasets or any(source.remote for source in build.recipe.sources):
        return None
    return unchanged(build, _listed(build))


def unprepared(build: Build, outcomes: Outcomes) -> list[Batch]:
    done = {row["original"] for row in build.project.ledger(build.pictures).rows().values()}
    return _batches(build, ORIGINALS, {row["original"] for row in outcomes.rows if row and row["original"]} - done)


def unsigned(build: Build) -> list[Batch]:
    return _batches(build, build.pictures, build.relating.unsigned())


def _batches(build: Build, ledger: str, ids: set[str]) -> list[Batch]:
    blobs = build.project.ledger(ledger).blobs(ids)
    return batches(blobs, CLUSTER_BATCH) if build.recipe.dask else batches(blobs)
