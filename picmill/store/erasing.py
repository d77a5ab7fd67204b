"""Removing pictures for good: the one exception to an immutable store."""

import shutil
from collections.abc import Callable, Sequence

from picmill.core.hashing import fingerprint
from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.store.forget_list import ForgetList
from picmill.store.lease import alone
from picmill.store.ledger import Row, decode_table, encode_table, get_named
from picmill.store.pages import evaluations_folder, pages_folder
from picmill.store.project import FETCHES, Project, projects_in
from picmill.store.records import State


def erase(project: Project, covered: ForgetList | None = None) -> list[str]:
    """Remove from one project all that the bar covers. Returns the models that this marks."""
    forgotten = covered or ForgetList(project.store)

    def barred(row: Row) -> bool:
        values = (each for value in row.values() for each in (value if isinstance(value, list) else (value,)))
        return any(value in forgotten for value in values) or forgotten.covers(
            project.name, None, None, row.get("group")
        )

    before = project.state()
    tables: dict[str, str] = {}
    learnt: dict[str, set[str | None]] = {}
    for dataset in before.datasets:
        rows = decode_table(project.get(dataset.items))
        if not any(map(barred, rows)):
            continue
        # A cluster is named after one of its pictures, and the others may stay.
        rows = [row | {"cluster": fingerprint(row["cluster"])} if row["cluster"] in forgotten else row for row in rows]
        gone = [barred(row) for row in rows]
        learnt[dataset.version] = {row["split"] for row, goes in zip(rows, gone, strict=True) if goes} - {None}
        blank = Item(reason=Reason.FORGOTTEN).to_row()
        rows = [blank if goes else Item.from_row(row).to_row() for row, goes in zip(rows, gone, strict=True)]
        tables[dataset.items] = project.put(encode_table(rows), ".parquet")
    reviews = {picture: review for picture, review in project.reviews().items() if picture not in forgotten}
    reviews_object = project.put_json(reviews) if reviews else None
    marked: list[str] = []

    def change(state: State) -> None:
        marked.clear()
        state.reviews = reviews_object if state.reviews == before.reviews else state.reviews
        for dataset in state.datasets:
            if dataset.items in tables:
                dataset.items, dataset.inputs = tables[dataset.items], None
                dataset.count(project.items(dataset))
        for model in state.models:
            if model.dataset in learnt:
                model.report = None  # it shows thumbnails; `picmill report` makes it again
                if learnt[model.dataset] - (set() if model.refit_of else {"test"}):
                    model.forgotten = True
                    marked.append(model.version)

    in_use = project.update(change).objects()
    for key in project.store.sizes(f"{project.folder}/objects"):
        name = key.rpartition("/")[2]
        if name not in in_use and (name.endswith(".html") or name == before.reviews or _shows(project, key, barred)):
            project.store.delete(key)
    # What names a picture goes last, so that an interrupted erasure can be repeated.
    for name in sorted(project.ledger_names(), key=lambda name: (name == FETCHES, name.startswith("pictures-"))):
        project.ledger(name).rewrite(barred)
    _erase_leftovers(project, bool(learnt))
    return marked


def _shows(project: Project, key: str, barred: Callable[[Row], bool]) -> bool:
    """Whether an object that nothing names any more, such as a replaced items table, mentions a barred picture."""
    if key.endswith(".parquet"):
        return any(map(barred, decode_table(get_named(project.store, key))))
    return key.endswith(".json") and barred({"keys": list(project.get_json(key.rpartition("/")[2]))})


def _erase_leftovers(project: Project, had_pictures: bool) -> None:
    """Packs that a killed run never listed cannot be searched by id, and checkpoints have learnt from the pictures."""
    with alone(project) as nobody_writes:
        if nobody_writes:
            project.store.sweep(f"{project.folder}/ledgers")
            project.store.sweep(f"{project.folder}/objects")
            for key in orphan_packs(project):
                project.store.delete(key)
    if had_pictures:
        for key in project.store.sizes(f"{project.folder}/checkpoints"):
            project.store.delete(key)
    shutil.rmtree(pages_folder(project))
    shutil.rmtree(evaluations_folder(project.store), ignore_errors=True)


def erase_opted_out(project: Project, fetches: set[str]) -> None:
    """What was fetched before its site opted out, from every project. Nothing is barred: it may opt in again."""
    for each in projects_in(project.store):
        rows = [row for part in each.ledger(FETCHES).parts().values() for row in part if row["original"]]
        if originals := {row["original"] for row in rows if row["id"] in fetches}:
            erase(each, ForgetList(each.store, also=with_derived([each], originals)))


def with_derived(projects: Sequence[Project], marks: set[str]) -> set[str]:
    """With the ids and the pixel hashes of the pictures that were made from these originals."""
    ledgers = [ledger for each in projects for ledger in each.ledgers("pictures-")]
    rows = [row for ledger in ledgers for row in ledger.rows().values() if row["original"] in marks]
    return marks | {row.get(of) or row["id"] for row in rows for of in ("id", "pixels")}


def orphan_packs(project: Project) -> set[str]:
    """Packs whose writer was killed before it listed them."""
    stored = {key for key in project.store.sizes(f"{project.folder}/ledgers") if key.endswith(".pack")}
    return stored.difference(*(ledger.packs() for ledger in project.ledgers()))
