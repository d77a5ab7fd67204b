"""Local copies of a project's pages, for a browser to open."""

from pathlib import Path

from picmill.core.hashing import fingerprint
from picmill.core.machine import cache_folder
from picmill.store.backend import Store
from picmill.store.folder import FolderStore
from picmill.store.project import Project


def pages_folder(project: Project) -> Path:
    if isinstance(project.store, FolderStore):
        folder = project.store.root / "pages" / project.name
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    return cache_folder("pages", fingerprint(project.store.url), project.name)


def evaluations_folder(store: Store) -> Path:
    """For reports on new pictures, which are no part of the store. It may not exist."""
    return cache_folder() / "evaluations" / fingerprint(store.url)


def write_page(project: Project, name: str, html: bytes) -> Path:
    path = pages_folder(project) / f"{name}.html"
    path.write_bytes(html)
    return path
