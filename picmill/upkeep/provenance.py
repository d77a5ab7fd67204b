"""Where each stored original came from, also once no dataset version lists it, so that `forget` can name it."""

from collections.abc import Iterable

from picmill.core.hashing import fingerprint
from picmill.core.item import Item
from picmill.dataset.originals import fetch_id
from picmill.store.ledger import Row
from picmill.store.project import DEPARTED, FETCHES, LISTINGS, Project
from picmill.store.records import DatasetRecord

_FACTS = ("original", "source", "group")


def keep_provenance(project: Project, datasets: Iterable[DatasetRecord]) -> None:
    """For versions that are about to be let go: a recipe may have given a group after the picture arrived."""
    known = {(item.original, item.source, item.group) for item in unlisted(project)}
    facts = {(i.original, i.source, i.group) for dataset in datasets for i in project.items(dataset) if i.original}
    rows = [{"id": fingerprint(each), **dict(zip(_FACTS, each, strict=True))} for each in facts - known]
    project.ledger(DEPARTED).append(rows)


def unlisted(project: Project) -> list[Item]:
    """Every arrival, those that a later one replaced and those of builds that never finished included."""
    rows = [row for name in (FETCHES, DEPARTED) for part in project.ledger(name).parts().values() for row in part]
    listed = {fetch_id(row["key"]): row for row in listings(project)}  # format 1 kept these facts nowhere else
    return [
        Item(id=row["original"], original=row["original"], source=facts.get("source"), group=facts.get("group"))
        for row in rows
        if row["original"]
        for facts in (row, *filter(None, [listed.get(row["id"])]))
    ]


def listings(project: Project) -> list[Row]:
    return [row for ledger in project.ledgers(LISTINGS) for rows in ledger.parts().values() for row in rows[1:]]
