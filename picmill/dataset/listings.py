"""Remote listings, stored as they are read, so that a crawl can resume and a failed page shrinks nothing."""

from collections.abc import Sequence
from dataclasses import fields

from picmill.core.hashing import fingerprint
from picmill.core.input import Input
from picmill.core.reasons import Reason
from picmill.recipe.sources import Source
from picmill.sources.listing import Listings, Recalled
from picmill.store.forget_list import ForgetList
from picmill.store.ledger import Row
from picmill.store.project import LISTINGS, Project

STORED_FIELDS = [field.name for field in fields(Input) if field.name != "read"]


def listings_ledger(source: Source) -> str:
    return f"{LISTINGS}-{fingerprint(source.model_dump(mode='json'))}"


class StoredListings(Listings):
    """Each listing is one part: a heading row, then a row for each input."""

    def __init__(
        self, project: Project, source: Source, forgotten: ForgetList, crawl_started: float, quick: bool = False
    ) -> None:
        self._quick = quick
        self._project = project
        self._ledger = project.ledger(listings_ledger(source))
        self._forgotten = forgotten
        self._keys: dict[str, str] = {}
        for _, key, rows in sorted((rows[0]["at"], key, rows) for key, rows in self._ledger.parts().items() if rows):
            heading, inputs = rows[0], list(map(_input, rows[1:]))
            current = heading["at"] >= crawl_started and not heading["failed"]
            self[heading["id"]] = Recalled(inputs, heading["failed"], current, heading.get("since"))
            self._keys[heading["id"]] = key

    def remember(
        self, name: str, inputs: Sequence[Input], failed: bool = False, unread_since: float | None = None
    ) -> None:
        rows: list[Row] = [{"id": name, "failed": failed, "since": unread_since}]
        for entry in inputs:
            if not self._forgotten.covers(self._project.name, entry.key, entry.source, entry.group):
                row = {field: getattr(entry, field) for field in STORED_FIELDS}
                rows.append(row | {"id": name, "reason": entry.reason and entry.reason.value})
        known = self.get(name)
        same = known and (known.failed, known.unread_since) == (failed, unread_since)
        if self._quick and known and same and list(known.inputs) == list(map(_input, rows[1:])):
            return  # a watch has little to resume, and an idle one writes nothing
        earlier = self._keys.get(name)
        self._keys[name] = self._ledger.append(rows) or ""
        super().remember(name, inputs, failed, unread_since)
        if earlier:
            self._project.store.delete(earlier)


def _input(row: Row) -> Input:
    values: Row = {field: row[field] for field in STORED_FIELDS}
    values["reason"] = row["reason"] and Reason(row["reason"])
    return Input(**values)
