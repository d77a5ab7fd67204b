"""Removing pictures for good: the one exception to an immutable store."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from picmill.dataset.item import Item
from picmill.dataset.originals import fetch_id
from picmill.dataset.relating import Relating
from picmill.errors import UserError
from picmill.hashing import fingerprint
from picmill.reasons import Reason
from picmill.store.bar import Bar, extend_bar, group_entry
from picmill.store.lease import alone
from picmill.store.ledger import Row, decode_table, encode_table, get_named
from picmill.store.pages import pages_folder
from picmill.store.project import FETCHES, LISTINGS, Project, projects_in
from picmill.store.records import State
from picmill.upkeep.gc import orphan_packs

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
    history = {each.name: [item for d in each.state().datasets for item in each.items(d)] for each in everyone}
    listed = {each.name: _listed(each) for each in everyone}
    keys = {row["source"]: row["key"] for rows in listed.values() for row in rows}
    named: list[Item] = []
    tests = [
        *((url, lambda i, url=url: url in (i.source, keys.get(i.source))) for url in urls),
        *((prefix, lambda i, prefix=prefix: (i.id or "").startswith(prefix)) for prefix in ids),
        *((group, lambda i, group=group: i.group == group) for group in groups),
    ]
    bar = Bar(project.store)
    for given, test in tests:
        found = [item for item in history[project.name] if test(item)]
        # A crawl that never finished has stored pictures that no dataset version lists.
        found += [item for item in _unpublished(project, listed[project.name]) if not found and test(item)]
        if not found and given not in bar and group_entry(project.name, given) not in bar:
            raise UserError(
                f"Nothing in {project.name} matches '{given}'. `picmill items` lists sources, ids and groups."
            )
        named += found

    marks = _with_copies(everyone, {mark for item in named for mark in _marks(item)})
    for each in everyone:
        for name in each.ledger_names():
            if name.startswith("pictures-"):
                rows = each.ledger(name).rows().values()
                marks |= {
                    row.get(of) or row["id"] for row in rows if row["original"] in marks for of in ("id", "pixels")
                }
    going = {name: [item for item in items if marks & _marks(item)] for name, items in history.items()}
    going[project.name] += named
    sources = {item.source for items in going.values() for item in items if item.source}
    # A path may hold another picture tomorrow, so files are barred by content alone.
    addresses = {address for source in sources if source.startswith("http") for address in (source, keys.get(source))}
    entries = marks | addresses | {group_entry(project.name, group) for group in groups}
    shown = {name: list({item.source: item for item in items}.values()) for name, items in going.items() if items}
    return Forgetting(shown, {entry for entry in entries if entry})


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


def _listed(project: Project) -> list[Row]:
    ledgers = [project.ledger(name) for name in project.ledger_names() if name.startswith(LISTINGS)]
    return [row for ledger in ledgers for rows in ledger.parts().values() for row in rows[1:]]


def _unpublished(project: Project, listed: list[Row]) -> list[Item]:
    fetches = project.ledger(FETCHES).rows()
    originals = [fetches.get(fetch_id(row["key"]), {}).get("original") for row in listed]
    return [
        Item(id=original, original=original, source=row["source"], group=row["group"])
        for row, original in zip(listed, originals, strict=True)
    ]


def forget(project: Project, plan: Forgetting) -> list[str]:
    """Bar first, so that an interrupted forget can be repeated. Returns the models that learnt from the pictures."""
    extend_bar(project.store, plan.entries)
    return [f"{each.name} {version}" for each in projects_in(project.store) for version in erase(each)]


def erase(project: Project) -> list[str]:
    """Remove from one project all that the bar covers. Returns the models that this marks."""
    bar = Bar(project.store)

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
    for name in project.ledger_names():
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
