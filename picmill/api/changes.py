"""The operations that change what a project holds, without running a flow."""

from collections.abc import Callable, Sequence
from pathlib import Path

from picmill.api.projects import Where, existing
from picmill.api.results import ForgetResult
from picmill.core.errors import UserError
from picmill.services.discovery import chosen_store
from picmill.store.integrity import Verified
from picmill.store.integrity import verify as verify_project
from picmill.store.opening import open_store
from picmill.upkeep import forget as forgetting
from picmill.upkeep.copying import copy_project
from picmill.upkeep.gc import Collected, collect
from picmill.upkeep.promoting import choose_model


def promote(name: str, version: str | None = None, *, store: Where = None, rollback: bool = False) -> str:
    """Make `version` the current model whatever the gate said, or go back to the one before. Returns the version."""
    return choose_model(existing(name, store), version, rollback)


def review(name: str, *, store: Where = None, version: str | None = None) -> Path:
    """Write the page of suspect labels and copy clusters."""
    from picmill.reviews.decisions import write_review

    project = existing(name, store)
    return write_review(project, project.dataset(version))


def apply_review(name: str, file: str | Path, *, store: Where = None) -> int:
    """Store the decisions that the review page saved. The next build follows them. Returns how many there were."""
    from picmill.reviews.decisions import store_decisions

    return store_decisions(existing(name, store), Path(file))


def forget(
    name: str,
    *,
    urls: Sequence[str] = (),
    ids: Sequence[str] = (),
    groups: Sequence[str] = (),
    store: Where = None,
    confirm: Callable[[list[dict[str, str | None]]], bool] = lambda pictures: True,
) -> ForgetResult:
    """Remove pictures and their copies from the whole store, and bar them. `confirm` first sees what will go."""
    if not (urls or ids or groups):
        raise UserError("Say what to forget, with --url, --id or --group.")
    project = existing(name, store)
    plan = forgetting.plan_forgetting(project, urls, ids, groups)
    pictures = [
        {"project": owner, "id": item.id, "source": item.source, "group": item.group}
        for owner, items in plan.items.items()
        for item in items
    ]
    done = confirm(pictures)
    return {"forgotten": done, "pictures": pictures, "models": forgetting.forget(project, plan) if done else []}


def verify(name: str, *, store: Where = None) -> Verified:
    """Check every object against its hash. `damaged` names those that fail, and the next run rebuilds them."""
    return verify_project(existing(name, store))


def gc(name: str, *, store: Where = None, keep: int | None = None) -> Collected:
    """Remove derived data that no kept version needs. With `keep`, only so many of the newest versions are kept."""
    if keep is not None and keep < 1:
        raise UserError("--keep must be 1 or more.")
    return collect(existing(name, store), keep)


def copy(name: str, to: str | Path, *, store: Where = None) -> int:
    """Copy a project to another store. Returns the number of objects copied."""
    return copy_project(existing(name, store), open_store(chosen_store(to)))
