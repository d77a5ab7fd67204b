"""Removing pictures for good: the one exception to an immutable store."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from picmill.dataset.item import Item
from picmill.dataset.relating import Relating
from picmill.errors import UserError
from picmill.hashing import fingerprint
from picmill.reasons import Reason
from picmill.store.bar import Bar, extend_bar, group_entry
from picmill.store.lease import alone
from picmill.store.ledger import Row, decode_table, encode_table, get_named
from picmill.store.pages import pages_folder
from picmill.store.project import FETCHES, Project, projects_in
from picmill.store.records import State
from picmill.upkeep.gc import orphan_packs
from picmill.upkeep.provenance import listings, unlisted
from picmill.web.urls import untracked

SHORTEST_ID = 8


@dataclass(frozen=True)
class Forgetting:
    """What would go."""

    items: dict[str, list[Item]]  # by project; one for each source that a picture came from
    entries: set[str]  # for the bar


def plan_forgetting(project: Project, urls: Sequence[str], ids: Sequence[str], groups: Sequence[str]) -> Forgetting:
    """The named pictures and their copies, in every version of every project of the store."""
    if any(len(prefix) < SHORTEST_ID for prefix in ids):
        raise UserError(f"Give at least {SHORTEST_ID} characters of an id.")
    everyone = projects_in(project.store)
    history = {each.name: _history(each) for each in everyone}
    keys = {row["source"]: row["key"] for each in everyone for row in listings(each)}

    def addresses(source: str | None) -> set[str]:
        return {form for each in (source, keys.get(source)) if each for form in (each, untracked(each))}

    named: list[Item] = []
    tests = [
        *((url, lambda i, url=url: untracked(url) in addresses(i.source)) for url in urls),
        *((prefix, lambda i, prefix=prefix: (i.id or "").startswith(prefix)) for prefix in ids),
        *((group, lambda i, group=group: i.group == group) for group in groups),
    ]
    bar = Bar(project.store)
    for given, test in tests:
        found = [item for item in history[project.name] if test(item)]
        if not found and not bar.covers(project.name, given, given, given):
            raise UserError(
                f"Nothing in {project.name} matches '{given}'. `picmill items` lists sources, ids and groups."
            )
        named += found

    marks = with_derived(everyone, _with_copies(everyone, {mark for item in named for mark in _marks(item)}))
    going = {name: [item for item in items if marks & _marks(item)] for name, items in history.items()}
    going[project.name] += named
    sources = {item.source for items in going.values() for item in items if item.source}
    # A path may hold another picture tomorrow, so files are barred by content alone.
    barred = {address for source in sources if source.startswith("http") for address in addresses(source)}
    entries = marks | barred | {group_entry(project.name, group) for group in groups}
    return Forgetting({name: _one_for_each_source(items) for name, items in going.items() if items}, entries)


def _history(project: Project) -> list[Item]:
    return [*unlisted(project), *(item for dataset in project.state().datasets for item in project.items(dataset))]


def _one_for_each_source(items: list[Item]) -> list[Item]:
    sourced = {item.original for item in items if item.source}
    return list({i.source or i.original: i for i in items if i.source or i.original not in sourced}.values())


def with_derived(projects: Sequence[Project], marks: set[str]) -> set[str]:
    """With the ids and the pixel hashes of the pictures that were made from these originals."""
    ledgers = [each.ledger(name) for each in projects for name in each.ledger_names() if name.startswith("pictures-")]
    rows = [row for ledger in ledgers for row in ledger.rows().values() if row["original"] in marks]
    return marks | {row.get(of) or row["id"] for row in rows for of in ("id", "pixels")}


def _marks(item: Item) -> set[str]:
    return {mark for mark in (item.original, item.picture) if mark}


def _with_copies(projects: Sequence[Project], marks: set[str]) -> set[str]:
    """Copies are sought afresh among all that is stored, since an old version may have taken look-alikes for them."""
    waiting = [(each, d) for each in projects for d in {d.pictures: d for d in each.state().datasets}.values()]
    ties: list[set[str]] = []
    while True:
        for project, dataset in waiting.copy():
            rows = project.ledger(dataset.pictures).rows()
            if any(row["original"] in marks for row in rows.values()):
                waiting.remove((project, dataset))
                copies = Relating(project, dataset.pictures, project.recipe(dataset.recipe)).relations().copies
                clusters: dict[str, set[str]] = defaultdict(set)
                for key, name in copies.items():
                    clusters[name] |= {key, rows[key]["original"]}
                ties += clusters.values()
        if not (new := set().union(*(tie for tie in ties if tie & marks)) - marks):
            return marks
        marks = marks | new


def forget(project: Project, plan: Forgetting) -> list[str]:
    """Bar first, so that an interrupted forget can be repeated. Returns the models that learnt from the pictures."""
    extend_bar(project.store, plan.entries)
    return [f"{each.name} {version}" for each in projects_in(project.store) for version in erase(each)]


def erase(project: Project, covered: Bar | None = None) -> list[str]:
    """Remove from one project all that the bar covers. Returns the models that this marks."""
    bar = covered or Bar(project.store)

    def barred(row: Row) -> bool:
        values = (each for value in row.values() for each in (value if isinstance(value, list) else (value,)))
        return any(value in bar for value in values) or bar.covers(project.name, None, None, row.get("group"))

    before = project.state()
    tables: dict[str, str] = {}
    learnt: dict[str, set[str | None]] = {}
    for dataset in before.datasets:
        rows = decode_table(project.get(dataset.items))
        if not any(map(barred, rows)):
            continue
        # A cluster is named after one of its pictures, and the others may stay.
        rows = [row | {"cluster": fingerprint(row["cluster"])} if row["cluster"] in bar else row for row in rows]
        gone = [barred(row) for row in rows]
        learnt[dataset.version] = {row["split"] for row, goes in zip(rows, gone, strict=True) if goes} - {None}
        blank = Item(reason=Reason.FORGOTTEN).to_row()
        rows = [blank if goes else Item.from_row(row).to_row() for row, goes in zip(rows, gone, strict=True)]
        tables[dataset.items] = project.put(encode_table(rows), ".parquet")
    reviews = {picture: review for picture, review in project.reviews().items() if picture not in bar}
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
