"""One build of a dataset: what each stage still has to do, worked out from the store."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from picmill.core import progress
from picmill.core.errors import PicmillError
from picmill.core.hashing import fingerprint
from picmill.core.input import Input
from picmill.core.reasons import Reason, Unusable
from picmill.dataset import originals
from picmill.dataset.listings import STORED_FIELDS, StoredListings
from picmill.dataset.originals import Intake, Lane, fetch_id
from picmill.dataset.preparing import pictures_ledger, preparer
from picmill.dataset.relating import Relating, Relations
from picmill.sources import registry
from picmill.sources.listing import Context
from picmill.store.erasing import erase_opted_out
from picmill.store.forget_list import ForgetList
from picmill.store.integrity import mend
from picmill.store.lease import working
from picmill.store.ledger import Batch, Row, batches
from picmill.store.project import FETCHES, ORIGINALS, Project
from picmill.store.records import DatasetRecord, State

if TYPE_CHECKING:
    from picmill.web.client import Client

RESUME_SECONDS = 24 * 3600  # an interrupted crawl older than this reads its listings again
CLUSTER_LANES = 16
CLUSTER_BATCH = 256


class Build:
    def __init__(self, project: Project, recipe: str | None, refresh: bool = False, quick: bool = False) -> None:
        self.project = project
        self.recipe_version = project.recipe_version(recipe)
        self.recipe = project.recipe(self.recipe_version)
        self.refresh = refresh
        self.quick = quick
        self.started = self.crawl_started = time.time()
        self.forgotten = ForgetList(project.store)
        self.reviews = project.reviews()
        self.pictures = pictures_ledger(self.recipe)
        self.relating = Relating(project, self.pictures, self.recipe)
        self.signatures, self.matches = self.relating.signatures, self.relating.matches
        self.inputs: list[tuple[int, Input]] = []  # each with the position of its source in the recipe
        self.notes: list[str] = []
        self.unread: list[tuple[Input, float]] = []
        self.relations = Relations()
        self._wanted: dict[str, Input] = {}
        self.own_hosts = [host for source in self.recipe.sources for host in registry.own_hosts(source)]
        self._client = cache(self._new_client)

    def _new_client(self) -> "Client":
        from picmill.web.client import Client

        return Client(self.recipe.crawl, self.own_hosts)

    def _listed(self) -> Iterator[Input]:
        self.inputs, self.notes, self.unread = [], [], []
        for number, source in enumerate(self.recipe.sources):
            memory = StoredListings(self.project, source, self.forgotten, self.crawl_started, self.quick)
            context = Context(self._client, memory, self.quick, self.refresh, self.notes, self.unread)
            for entry in registry.list_inputs(source, context):
                if self.forgotten.covers(self.project.name, entry.key, entry.source, entry.group):
                    entry = Input(source="", key="", reason=Reason.FORGOTTEN)
                self.inputs.append((number, replace(entry, read=None) if entry.read else entry))
                yield entry

    def list_sources(self) -> int:
        """List every source, and store the local files that are new. Returns how many those were."""
        is_settled = originals.settled(self.project)
        with Intake(self.project) as intake, progress.step("Listing") as advance:
            for entry in self._listed():
                advance(1)
                if entry.reason or (is_settled(entry) and not self.refresh):
                    continue
                if entry.read is None:
                    self._wanted.setdefault(entry.key, entry)
                    continue
                try:
                    intake.add(entry, entry.read())
                except Unusable as error:
                    intake.add(entry, error)
        return intake.count

    def fingerprint(self) -> str:
        """Equal fingerprints, with every input settled, give equal datasets."""
        inputs = [(number, [getattr(entry, name) for name in STORED_FIELDS]) for number, entry in self.inputs]
        return fingerprint(
            self.recipe_version, self.signatures, self.forgotten.version, self.reviews, self.notes, inputs
        )

    def unchanged(self) -> DatasetRecord | None:
        """The newest dataset, if the listing shows that building would only repeat it."""
        datasets = self.project.state().datasets
        return datasets[-1] if datasets and datasets[-1].inputs == self.fingerprint() else None

    def unchanged_on_disk(self) -> DatasetRecord | None:
        """As `unchanged`, for a recipe of local sources, found without writing or starting anything."""
        state = self.project.state()
        if state.damaged or not state.datasets or any(map(registry.is_remote, self.recipe.sources)):
            return None
        for _ in self._listed():
            pass
        return self.unchanged()

    def nothing_to_fetch(self) -> bool:
        return not self._wanted

    def lanes(self, sweep: bool = False) -> list[Lane]:
        """The downloads still to do. The sweep takes those whose redirects left their lane's hosts."""
        if not self._wanted or (sweep and not self.recipe.dask):
            return []
        from picmill.web.client import host_of

        if self.recipe.faces:
            preparer(self.recipe)  # a detector that cannot be had should fail before a long crawl, not after it
        count = CLUSTER_LANES if self.recipe.dask and not sweep else 1
        shares: dict[int, list[Input]] = {}
        for entry in originals.unanswered(self.project, list(self._wanted.values()), self.started):
            shares.setdefault(originals.lane_of(host_of(entry.source), count), []).append(entry)
        return [Lane(inputs, self.own_hosts, self.started, number, count) for number, inputs in shares.items()]

    def outcomes(self) -> list[Row | None]:
        """For each input, how asking for it went."""
        fetches = self.project.ledger(FETCHES).rows()
        return [None if entry.reason else fetches.get(fetch_id(entry.key)) for _, entry in self.inputs]

    def erase_opted_out(self) -> None:
        refused, allowed = set[str](), set[str]()
        for (_, entry), row in zip(self.inputs, self.outcomes(), strict=True):
            if (row["reason"] if row else entry.reason) == Reason.OPTED_OUT:
                refused.add(entry.key)
            elif row:
                allowed.add(entry.key)  # another page may show the same picture with no reservation
        erase_opted_out(self.project, set(map(fetch_id, refused - allowed)))

    def _originals(self) -> set[str]:
        return {row["original"] for row in self.outcomes() if row and row["original"]}

    def unprepared(self) -> list[Batch]:
        done = {row["original"] for row in self.project.ledger(self.pictures).rows().values()}
        return self._batches(ORIGINALS, self._originals() - done)

    def unsigned(self) -> list[Batch]:
        return self._batches(self.pictures, self.relating.unsigned())

    def relate(self) -> None:
        self.relations = self.relating.relations()

    def _batches(self, ledger: str, ids: set[str]) -> list[Batch]:
        blobs = self.project.ledger(ledger).blobs(ids)
        return batches(blobs, CLUSTER_BATCH) if self.recipe.dask else batches(blobs)


def unchanged_on_disk(project: Project, recipe: str) -> DatasetRecord | None:
    return Build(project, recipe).unchanged_on_disk()


@contextmanager
def building(project: Project, recipe: str | None, refresh: bool, quick: bool) -> Iterator[Build]:
    """One build of a project at a time: a second waits, so that a site is never crawled at twice the rate."""
    with working(project, "build"):
        mend(project)
        build = Build(project, recipe, refresh, quick)

        def begin(state: State) -> None:
            if refresh or not state.crawl_started or state.crawl_started < build.started - RESUME_SECONDS:
                state.crawl_started = build.started
            if refresh and state.datasets:
                state.datasets[-1].inputs = None

        def end(state: State) -> None:
            state.crawl_started = None

        build.crawl_started = project.update(begin).crawl_started or build.started
        try:
            yield build
        except PicmillError:
            project.update(end)
            raise
        project.update(end)
