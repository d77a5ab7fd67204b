"""Keeping each input's bytes, once, and the outcome of asking for it."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

from picmill.core import progress
from picmill.core.grouping import grouped
from picmill.core.hashing import fingerprint, sha256
from picmill.core.input import Input
from picmill.core.reasons import Reason, Unusable
from picmill.dataset.preparing import Preparation, preparer
from picmill.recipe.recipe import Recipe
from picmill.recipe.sources import own_hosts
from picmill.store.forget_list import ForgetList
from picmill.store.ledger import Row
from picmill.store.project import FETCHES, ORIGINALS, Project
from picmill.web.urls import host_of

SAVE_SECONDS = 15
SAVE_ROWS = 4096
SAVE_BYTES = 16 << 20
# These depend on the recipe or on the site's rules of the day, and cost no download to ask about again.
ASKED_AGAIN = {Reason.PRIVATE_ADDRESS, Reason.ROBOTS}
STAND_IN = 5  # one picture at so many URLs is likely a notice, such as "busy"
PATIENCE_DAYS = 7
CLUSTER_LANES = 16


def fetch_id(key: str) -> str:
    return sha256(f"key/{key}".encode())


def is_recent(since: float, accepted: float = 0) -> bool:
    """Whether a failure that began then is still waited for."""
    return since > max(accepted, time.time() - PATIENCE_DAYS * 24 * 3600)


def _urls_of(fetches: Iterable[Row]) -> Counter[str]:
    return Counter(row["original"] for row in fetches if (row.get("source") or "").startswith("http"))


def settled(project: Project) -> Callable[[Input], bool]:
    """Tells whether an input needs no new request or read."""
    fetches, originals = project.ledger(FETCHES).rows(), project.ledger(ORIGINALS).rows()
    urls = _urls_of(fetches.values())

    def is_settled(entry: Input) -> bool:
        row = fetches.get(fetch_id(entry.key))
        if row is None or not row["original"]:
            return row is not None and not row["passing"]
        doubted = entry.read is None and urls[row["original"]] >= STAND_IN and is_recent(row.get("since") or 0)
        return row["original"] in originals and not doubted

    return is_settled


class Intake:
    """Collects arrivals and saves them in packs: when one is full, every few seconds, and on leaving.

    With a `preparation`, each is also decoded while it is at hand, and while later ones are still on their way.
    """

    def __init__(self, project: Project, preparation: Preparation | None = None) -> None:
        self.count = 0
        self._preparation = preparation
        self._project = project
        self._forgotten = ForgetList(project.store)
        self._stored = set(project.ledger(ORIGINALS).rows())
        self._before = project.ledger(FETCHES).rows()
        self._urls = _urls_of(self._before.values())
        self._replacing: list[Row] = []
        self._writer = ThreadPoolExecutor(1)
        self._writing = self._writer.submit(self._write, [], [], [])
        self._start()

    def __enter__(self) -> "Intake":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure and self._preparation:
            self._preparation.close()
        # One picture that turns up at many URLs displaces none of their own.
        urls = self._urls + _urls_of(self._replacing)
        displaced = Counter(
            new for new, _ in {(r["original"], self._before[r["id"]]["original"]) for r in self._replacing}
        )
        self._fetches += [
            row for row in self._replacing if displaced[row["original"]] < 2 and urls[row["original"]] < STAND_IN
        ]
        with self._writer:
            self._save()
            self._writing.result()

    def add(self, entry: Input, outcome: bytes | Unusable) -> None:
        row: Row = {"id": fetch_id(entry.key), "original": None, "reason": None, "detail": None, "passing": False}
        before = self._before.get(row["id"], {})
        had = before.get("original") in self._stored
        if isinstance(outcome, Unusable):
            if had and outcome.reason is not Reason.OPTED_OUT:  # a refresh that fails does not undo a download
                return
            passing = outcome.passing or outcome.reason in ASKED_AGAIN or outcome.refused
            row |= {"reason": outcome.reason.value, "detail": outcome.detail or None, "passing": passing}
        elif (original := sha256(outcome)) in self._forgotten:
            row["reason"] = Reason.FORGOTTEN.value
        else:
            self.count += 1
            row |= {"original": original, "source": entry.source, "group": entry.group}
            if original not in self._stored:
                self._stored.add(original)
                self._originals.append({"id": original, "data": outcome})
                self._size += len(outcome)
                if self._preparation:
                    self._pictures.append(self._preparation.start(original, outcome))
        same = bool(before) and before["original"] == row["original"]
        row["since"] = (same and before.get("since")) or time.time()  # when this outcome was first seen
        # What every run asks for again is not written again, or an idle watch would grow the store.
        repeated = row.items() <= before.items() and (not had or self._urls[row["original"]] >= STAND_IN)
        if not repeated:
            (self._replacing if had and row["original"] and not same else self._fetches).append(row)
        self.save_if_due()

    def save_if_due(self) -> None:
        if self._size >= SAVE_BYTES or len(self._fetches) >= SAVE_ROWS or time.monotonic() >= self._due:
            self._save()

    def _save(self) -> None:
        """One pack is written while the next fills."""
        self._writing.result()
        self._writing = self._writer.submit(self._write, self._originals, self._fetches, self._pictures)
        self._start()

    def _write(self, originals: list[Row], fetches: list[Row], pictures: list[Future[list[Row]]]) -> None:
        self._project.ledger(ORIGINALS).append(originals)
        self._project.ledger(FETCHES).append(fetches)
        if self._preparation:
            self._preparation.store(pictures)

    def _start(self) -> None:
        self._originals: list[Row] = []
        self._fetches: list[Row] = []
        self._pictures: list[Future[list[Row]]] = []
        self._size = 0
        self._due = time.monotonic() + SAVE_SECONDS


class Lane:
    """The downloads of one task. Each host belongs to one lane, so its limits hold however many workers there are."""

    def __init__(self, inputs: Sequence[Input], since: float, number: int, of: int) -> None:
        self.inputs = inputs
        self.since = since  # outcomes from this time on are this run's, and are not asked for again by a retry
        self.number = number
        self.of = of

    def __len__(self) -> int:
        return len(self.inputs)

    def owns(self, host: str) -> bool:
        return _lane_of(host, self.of) == self.number


def _lane_of(host: str, count: int) -> int:
    return int(fingerprint(host), 16) % count if count > 1 else 0


def lanes(project: Project, recipe: Recipe, wanted: Sequence[Input], since: float, sweep: bool) -> list[Lane]:
    """The downloads still to do. The sweep takes those whose redirects left their lane's hosts."""
    if not wanted or (sweep and not recipe.dask):
        return []
    if recipe.faces:
        preparer(recipe)  # a detector that cannot be had should fail before a long crawl, not after it
    count = CLUSTER_LANES if recipe.dask and not sweep else 1
    shares = grouped((_lane_of(host_of(entry.source), count), entry) for entry in _unanswered(project, wanted, since))
    return [Lane(inputs, since, number, count) for number, inputs in shares.items()]


def _unanswered(project: Project, inputs: Sequence[Input], since: float) -> list[Input]:
    """Those that failed before come last and in a new order, so that a few cannot keep a host's others waiting."""
    fetches = project.ledger(FETCHES).rows()
    rows = [(entry, fetches.get(fetch_id(entry.key), {"at": 0, "passing": False})) for entry in inputs]
    first, last = ([entry for entry, row in rows if row["at"] < since and row["passing"] is it] for it in (False, True))
    return first + random.sample(last, len(last))


def fetch_lane(batch: Lane, project: Project, recipe: Recipe) -> tuple[int, int]:
    """Returns how many pictures were fetched, and how many decoded. A cluster decodes them later, on every worker."""
    from picmill.web.client import Client
    from picmill.web.fetching import fetch_all

    inputs = _unanswered(project, batch.inputs, batch.since)
    client = Client(recipe.crawl, own_hosts(recipe.sources), batch.owns, wait_first=True)
    with (
        closing(Preparation(project, recipe)) as preparation,
        Intake(project, None if recipe.dask else preparation) as intake,
        progress.step("Fetching", len(inputs)) as advance,
        closing(fetch_all(client, inputs)) as arrivals,
    ):
        for arrival in arrivals:
            if arrival:
                intake.add(*arrival)
                advance(1)
            intake.save_if_due()
    return intake.count, preparation.count
