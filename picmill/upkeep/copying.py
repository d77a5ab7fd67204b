"""Copying a project to another store."""

from concurrent.futures import ThreadPoolExecutor

from picmill import progress
from picmill.errors import UserError
from picmill.store.backend import Store
from picmill.store.bar import Bar, copy_bar
from picmill.store.lease import working
from picmill.store.ledger import get_named
from picmill.store.project import Project, projects_in
from picmill.upkeep.forget import erase


def copy_project(project: Project, store: Store) -> int:
    """Copy what the target lacks, checking each object, and the pointer last. Returns the number of objects copied."""
    if store.url == project.store.url:
        raise UserError(f"{project.name} is already in {store.url}. Name another store to copy it to.")
    target = Project(store, project.name)
    with working(project, "build"):
        state, theirs = project.state(), target.state()
        ours = {record.version for record in state.datasets} | {record.version for record in state.models}
        if ({record.version for record in theirs.datasets} | {record.version for record in theirs.models}) - ours:
            raise UserError(f"{store.url} has a project {project.name} with versions of its own, which would be lost.")
        store.create()
        copy_bar(project.store, store)
        present = store.sizes(target.folder)
        folders = [f"{project.folder}/{name}" for name in ("objects", "ledgers", "logs")]
        keys = [key for folder in folders for key in project.store.sizes(folder) if key not in present]

        def copy(key: str) -> None:
            store.put(key, project.store.get(key) if key.startswith(folders[2]) else get_named(project.store, key))

        with ThreadPoolExecutor(4) as pool, progress.step("Copying", len(keys)) as advance:
            for packs in (True, False):  # a part must not be seen before its pack
                for _ in pool.map(copy, [key for key in keys if key.endswith(".pack") == packs]):
                    advance(1)
        store.update_pointer(target.pointer, lambda _: state.model_dump(mode="json"))
    if Bar(store):
        for each in projects_in(store):
            erase(each)
    return len(keys)
