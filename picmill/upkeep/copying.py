"""Copying a project to another store."""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from picmill.core import progress
from picmill.core.errors import UserError
from picmill.store.backend import Store
from picmill.store.erasing import erase
from picmill.store.forget_list import ForgetList, copy_forget_list
from picmill.store.lease import working
from picmill.store.ledger import get_named
from picmill.store.merging import merged
from picmill.store.project import Project, projects_in
from picmill.store.records import State

log = logging.getLogger(__name__)


def copy_project(project: Project, store: Store) -> int:
    """Copy what the target lacks, checking each object, and the pointer last. Returns the number of objects copied."""
    if store.url == project.store.url:
        raise UserError(f"{project.name} is already in {store.url}. Name another store to copy it to.")
    target = Project(store, project.name)
    with working(project, "build"):
        state = project.state()
        _check_nothing_is_lost(state, target, target.state())
        store.create()
        copy_forget_list(project.store, store)
        present = store.sizes(target.folder)
        folders = [f"{project.folder}/{name}" for name in ("objects", "ledgers", "logs")]
        keys = [key for folder in folders for key in project.store.sizes(folder) if key not in present]

        def copy(key: str) -> None:
            store.put(key, project.store.get(key) if key.startswith(folders[2]) else get_named(project.store, key))

        with ThreadPoolExecutor(4) as pool, progress.step("Copying", len(keys)) as advance:
            for packs in (True, False):  # a part must not be seen before its pack
                for _ in pool.map(copy, [key for key in keys if key.endswith(".pack") == packs]):
                    advance(1)
        kept: list[str] = []

        def merge(stored: Any) -> Any:
            theirs = State.model_validate(stored or {})
            _check_nothing_is_lost(state, target, theirs)  # a run in the target may have published meanwhile
            result, kept[:] = merged(project, state, target, theirs)
            return result.model_dump(mode="json")

        store.update_pointer(target.pointer, merge)
    if kept:
        log.warning(
            "%s in %s keeps its own %s, which the copy would undo.", project.name, store.url, " and ".join(kept)
        )
    if ForgetList(store):
        for each in projects_in(store):
            erase(each)
    return len(keys)


def _check_nothing_is_lost(state: State, target: Project, theirs: State) -> None:
    if theirs.versions() - state.versions():
        raise UserError(
            f"{target.store.url} has a project {target.name} with versions of its own, which would be lost."
        )
