"""What arrived, and whether a build lacks so much, for reasons that may pass, that it must not become a dataset."""

import statistics
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from picmill.core.errors import Incomplete
from picmill.core.grouping import grouped
from picmill.core.input import Input
from picmill.core.reasons import REFUSALS, Reason
from picmill.core.wording import listed
from picmill.dataset.build import Build, Listing, Outcomes
from picmill.dataset.originals import PATIENCE_DAYS, fetch_id, is_recent
from picmill.recipe.sources import own_hosts
from picmill.store.erasing import erase_opted_out
from picmill.store.ledger import Row
from picmill.store.project import FETCHES, Project
from picmill.web.urls import host_of

FEWEST = 5  # missing pictures that make a gap, unless they are all of a class
SHARE = 0.1  # of a class, a year or a host
HOST_SHARE = 0.02  # of all the data: a smaller host is a few dead links
SILENT_SHARE = 0.5  # of a class or a year, for hosts that have never sent a picture
STREAK = 3  # refusals or stray pages in a row, which are then about the host and not about the pictures
_OUTAGES = {Reason.HTTP_ERROR, Reason.UNREACHABLE, Reason.TIMEOUT, Reason.CORRUPT}

Asked = tuple[Input, Row]


@dataclass(frozen=True)
class _Loss:
    entry: Input  # for a gallery that could not be read, the gallery
    why: str
    pictures: int = 1
    silent: bool = False  # its host may well be gone for good


def check_arrivals(build: Build, listing: Listing, accept_loss: bool) -> Outcomes:
    """Erase what has opted out, and stop asking for what is refused for good. Raises Incomplete."""
    project = build.project
    outcomes = _outcomes(project, listing)
    if opted_out := _opted_out(listing, outcomes):
        erase_opted_out(project, opted_out)
        outcomes = _outcomes(project, listing)
    if accept_loss:
        project.update(lambda state: setattr(state, "losses_accepted", time.time()))
    asked = [(entry, row) for (_, entry), row in zip(listing.inputs, outcomes.rows, strict=True) if row]
    if not listing.unread and not any(row["passing"] for _, row in asked):
        return outcomes
    losses, final = _judge(build, listing, asked, project.state().losses_accepted)
    project.ledger(FETCHES).append(map(_as_final, final))
    if gaps := _gaps([entry for entry, _ in asked], losses):
        causes = Counter(loss.why for loss in losses).most_common(3)
        raise Incomplete(
            f"The run is incomplete, so no dataset was published and nothing was trained. "
            f"Missing are {listed(gaps, 8)}. "
            f"The causes may pass: {'; '.join(f'{why} ({count:,})' for why, count in causes)}. What arrived is stored, "
            "and the next run asks for the rest. To go on without it, run once with --accept-loss; after "
            f"{PATIENCE_DAYS} days of failing it counts as gone."
        )
    return _outcomes(project, listing) if final else outcomes


def _outcomes(project: Project, listing: Listing) -> Outcomes:
    fetches = project.ledger(FETCHES).rows()
    return Outcomes([None if entry.reason else fetches.get(fetch_id(entry.key)) for _, entry in listing.inputs])


def _opted_out(listing: Listing, outcomes: Outcomes) -> set[str]:
    refused, allowed = set[str](), set[str]()
    for (_, entry), row in zip(listing.inputs, outcomes.rows, strict=True):
        if (row["reason"] if row else entry.reason) == Reason.OPTED_OUT:
            refused.add(entry.key)
        elif row:
            allowed.add(entry.key)  # another page may show the same picture with no reservation
    return set(map(fetch_id, refused - allowed))


def _as_final(row: Row) -> Row:
    return {name: row[name] for name in row if name != "blob"} | {"passing": False, "at": row["at"] + 1e-3}


def _judge(build: Build, listing: Listing, asked: Sequence[Asked], accepted: float) -> tuple[list[_Loss], list[Row]]:
    """The losses that may pass, and the refusals that are about one picture and so will not."""
    by_host = grouped((host_of(entry.source), (entry, row)) for entry, row in asked)
    losses, final, own = [], [], own_hosts(build.recipe.sources)
    for host, rows in by_host.items():
        known = not host or host in own or any(row["original"] for _, row in rows)
        tried = [(entry, row) for entry, row in rows if row["passing"] or row["at"] >= build.started]
        for turned_away, group in groupby(tried, key=lambda each: _turned_away(each[1])):
            streak = list(group)
            if turned_away and len(streak) < min(STREAK, len(tried)):
                final += [row for _, row in streak if row["detail"] in REFUSALS]
                continue
            for entry, row in streak:
                counts = row["passing"] and (turned_away or row["reason"] in _OUTAGES)
                if counts and is_recent(row.get("since") or row["at"], accepted):
                    alive = row["reason"] == Reason.HTTP_ERROR and not turned_away  # it says to come back later
                    why = row["detail"] or Reason(row["reason"]).meaning
                    losses.append(_Loss(entry, why, silent=not (known or alive)))
    typical = round(statistics.median(Counter(entry.page for entry, _ in asked).values() or [FEWEST]))
    for gallery, since in listing.unread:
        if is_recent(since, accepted):
            losses.append(_Loss(gallery, f"a gallery could not be read, {gallery.detail}", max(FEWEST, typical)))
    return losses, final


def _turned_away(row: Row) -> bool:
    return bool(row["passing"]) and (row["detail"] in REFUSALS or row["reason"] == Reason.NOT_IMAGE)


def _gaps(entries: Sequence[Input], losses: Sequence[_Loss]) -> list[str]:
    def parts(entry: Input) -> list[tuple[str, object]]:
        found = (("class", entry.label), ("year", entry.year), ("host", host_of(entry.source)))
        return [part for part in found if part[1]] or [("source", "on disk")]

    wanted = Counter(part for entry in entries for part in parts(entry))
    missing: Counter[tuple[str, object]] = Counter()
    silent, guessed = missing.copy(), set()
    for loss in losses:
        for part in parts(loss.entry):
            (silent if loss.silent else missing)[part] += loss.pictures
            if loss.pictures > 1:
                wanted[part] += loss.pictures
                guessed.add(part)
    gaps = []
    for part, total in sorted(wanted.items(), key=str):
        kind, lost = part[0], missing[part] + silent[part]
        real = missing[part] >= max(FEWEST, SHARE * total)
        if kind == "host":
            real = real and missing[part] >= HOST_SHARE * len(entries)
        else:
            real = (
                real or (lost >= FEWEST and lost > SILENT_SHARE * total) or (kind == "class" and missing[part] == total)
            )
        if real:
            gaps.append(f"{'about ' * (part in guessed)}{lost:,} of {total:,} pictures of the {kind} {part[1]}")
    return gaps
