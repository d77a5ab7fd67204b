"""Finding damaged objects, and clearing them so that a run makes them again."""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

from picmill.core import progress
from picmill.core.errors import StoreChanged
from picmill.store.ledger import encode_table, get_named
from picmill.store.project import ORIGINALS, SIDES_PREFIX, Project
from picmill.store.records import State, recipe_object

log = logging.getLogger(__name__)


class Verified(TypedDict):
    objects: int
    size: int
    damaged: dict[str, str]  # key to what is wrong with it


def verify(project: Project) -> Verified:
    """Check every object against its hash and every reference against the objects. Damage is noted for `mend`."""
    state = project.state()
    needed = {project.key(name) for name in state.objects()}
    needed.update(*(ledger.packs() for ledger in project.ledgers()))
    sizes = project.store.sizes(f"{project.folder}/objects") | project.store.sizes(f"{project.folder}/ledgers")
    damaged = dict.fromkeys(sorted(needed - sizes.keys()), "missing")

    def sound(key: str) -> bool:
        try:
            get_named(project.store, key)
        except StoreChanged:
            return key not in needed and key not in project.store.sizes(key.rpartition("/")[0])  # replaced meanwhile
        return True

    with ThreadPoolExecutor(4) as pool, progress.step("Verifying", len(sizes)) as advance:
        for key, is_sound in zip(sizes, pool.map(sound, sizes), strict=True):
            advance(1)
            if not is_sound:
                damaged[key] = "its content does not match its hash"
    if not damaged and state.datasets:
        damaged = _missing_rows(project, state)
    if damaged or state.damaged:
        project.update(lambda state: setattr(state, "damaged", sorted(damaged)))
    return Verified(objects=len(sizes), size=sum(sizes.values()), damaged=damaged)


def _missing_rows(project: Project, state: State) -> dict[str, str]:
    """A deleted part leaves no object to check, only pictures that the newest dataset cannot find."""
    dataset = state.datasets[-1]
    items = project.items(dataset)
    wanted = {ORIGINALS: {item.original for item in items}, dataset.pictures: {item.picture for item in items}}
    wanted |= {name: {i.picture for i in items if i.kept} for name in dataset.ledgers if name.startswith(SIDES_PREFIX)}
    lost = {project.ledger(name).folder: ids - {None, *project.ledger(name).rows()} for name, ids in wanted.items()}
    return {folder: f"lacks the rows of {len(ids)} pictures" for folder, ids in lost.items() if ids}


def mend(project: Project) -> None:
    """Save what is sound in the objects that `verify` named, and unlist the rest."""
    damaged = frozenset(project.state().damaged)
    if not damaged:
        return
    log.info("Rebuilding what depends on %d damaged objects.", len(damaged))
    for ledger in project.ledgers():
        ledger.rewrite(lambda row: False, damaged)
        in_use = ledger.packs()
        for key in project.store.sizes(ledger.folder).keys() & damaged - in_use:
            if not ledger.parts().get(key):
                project.store.delete(key)
    lost = set()
    for key in damaged:
        if key.startswith(project.key("")):
            try:
                get_named(project.store, key)  # registering the recipe may have written it anew
            except StoreChanged:
                lost.add(key.rpartition("/")[2])
                project.store.delete(key)
    no_items = project.put(encode_table([]), ".parquet")
    project.update(lambda state: _unlist(state, lost, no_items))


def _unlist(state: State, lost: set[str], no_items: str) -> None:
    state.damaged = []
    state.datasets = [d for d in state.datasets if not lost & {d.glyphs, recipe_object(d.recipe)}]
    for dataset in state.datasets:
        dataset.inputs = None
        # The next build then reads the sides back from the tables of items.
        dataset.ledgers = [name for name in dataset.ledgers if not name.startswith(SIDES_PREFIX)]
        if dataset.items in lost:  # the record stays, so that its models still predict
            dataset.items, dataset.notes = no_items, ["Its table of items was damaged, and is lost."]
    state.models = [
        model
        for model in state.models
        if state.dataset(model.dataset)
        and not lost & {model.training, recipe_object(model.recipe), *model.files.values()}
    ]
    for model in state.models:
        if lost & {model.scores, model.report}:
            model.scores = model.report = None
    state.promoted = [version for version in state.promoted if state.model(version)]
    state.comparison = None if state.comparison in lost else state.comparison
    if state.reviews in lost:
        log.warning("The review decisions were damaged and are lost. Apply the saved review files again.")
        state.reviews = None
