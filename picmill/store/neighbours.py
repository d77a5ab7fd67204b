"""Beside a stack, a folder has two stores: the stack's and .picmill. A project in one must not get lost from view."""

import logging
import shlex
from contextlib import suppress
from pathlib import Path

from picmill.core.errors import PicmillError
from picmill.services.discovery import stack_folder, stack_store
from picmill.store.backend import Store
from picmill.store.opening import DEFAULT_FOLDER, open_store, store_address
from picmill.store.records import State

log = logging.getLogger(__name__)


def whereabouts(store: Store, name: str) -> str | None:
    """Where else in this folder the project is, and how to use it, for one that `store` lacks."""
    stack = stack_store()
    for other in (*_local_stores(), *([stack] if stack else [])):
        if other != store.url and _state(other, name):
            return (
                f"It is in {other}. Use it there with `--store {shlex.quote(other)}`, "
                f"or bring it along with `{copy_command(name, other, store.url)}`."
            )
    return None


def warn_if_shadowing(store: Store, name: str, state: State) -> None:
    """When the stack's project hides work that was done under the same name in .picmill."""
    if store.url.rstrip("/") != (stack_store() or "").rstrip("/"):
        return
    for other in _local_stores():
        hidden = _state(other, name)
        if other != store.url and hidden and hidden.versions() - state.versions():
            log.warning(
                "This uses %s in the stack's store, %s. The project of that name in %s has versions that this one "
                "lacks; `--store %s` uses that one.",
                *(name, store.url, other, shlex.quote(other)),
            )


def copy_command(name: str, source: str, target: str) -> str:
    return shlex.join(["picmill", "copy", name, target, "--store", source])


def _local_stores() -> list[str]:
    stack = stack_folder()
    folders = dict.fromkeys([Path.cwd(), *([stack.parent] if stack else [])])
    return [store_address(folder / DEFAULT_FOLDER) for folder in folders if (folder / DEFAULT_FOLDER).is_dir()]


def _state(url: str, name: str) -> State | None:
    with suppress(PicmillError):  # a fault in a store that was not asked for is not this command's
        if stored := open_store(url).read_pointer(f"projects/{name}/project.json"):
            return State.model_validate(stored)
    return None
