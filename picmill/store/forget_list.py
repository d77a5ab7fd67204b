"""The store's list of what was forgotten. It holds only hashes of hashes, addresses and names."""

from collections.abc import Iterable

from picmill.core.hashing import fingerprint, sha256
from picmill.store.backend import Store
from picmill.web.urls import untracked

KEY = "bar.json"


def group_entry(project: str, group: str) -> str:
    return f"group/{project}/{group}"


class ForgetList:
    def __init__(self, store: Store, also: Iterable[str] = ()) -> None:
        self._hashes = frozenset(store.read_pointer(KEY) or ()) | {sha256(entry.encode()) for entry in also}
        self.version = fingerprint(sorted(self._hashes))

    def __bool__(self) -> bool:
        return bool(self._hashes)

    def __contains__(self, entry: object) -> bool:
        """`entry` is a content id, a pixel hash, an input's key or a `group_entry`."""
        return bool(self._hashes) and isinstance(entry, str) and sha256(entry.encode()) in self._hashes

    def covers(self, project: str, key: str | None, source: str | None, group: str | None) -> bool:
        addresses = (key, source, source and untracked(source)) if self else ()
        return any(each in self for each in addresses) or (group is not None and group_entry(project, group) in self)


def extend_forget_list(store: Store, entries: Iterable[str]) -> None:
    _add(store, {sha256(entry.encode()) for entry in entries})


def copy_forget_list(source: Store, target: Store) -> None:
    _add(target, set(source.read_pointer(KEY) or ()))


def _add(store: Store, hashes: set[str]) -> None:
    store.update_pointer(KEY, lambda stored: sorted(hashes.union(stored or ())))
