"""What `forget` takes: the pictures that the user names, and their copies, in the whole store."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from picmill.core.errors import UserError
from picmill.core.item import Item
from picmill.dataset.relating import Relating
from picmill.store.erasing import erase, with_derived
from picmill.store.forget_list import ForgetList, extend_forget_list, group_entry
from picmill.store.project import Project, projects_in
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
    forgotten = ForgetList(project.store)
    for given, test in tests:
        found = [item for item in history[project.name] if test(item)]
        if not found and not forgotten.covers(project.name, given, given, given):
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
    extend_forget_list(project.store, plan.entries)
    return [f"{each.name} {version}" for each in projects_in(project.store) for version in erase(each)]
