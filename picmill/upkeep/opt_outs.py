"""Erasing what was fetched before its site opted out."""

from picmill.store.bar import Bar
from picmill.store.project import FETCHES, Project, projects_in
from picmill.upkeep.forget import erase, with_derived


def erase_opted_out(project: Project, fetches: set[str]) -> None:
    """From every project that made one of these requests. Nothing is barred, since a site may opt in again."""
    for each in projects_in(project.store) if fetches else ():
        ledger = each.ledger(FETCHES)
        rows = [row for part in ledger.parts().values() for row in part if row["original"]]
        if originals := {row["original"] for row in rows if row["id"] in fetches}:
            erase(each, Bar(each.store, also=with_derived([each], originals)))
