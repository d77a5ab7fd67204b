"""Removing derived data that no kept version needs. Originals are never removed."""

from typing import TypedDict

from picmill.core.errors import RunError
from picmill.store.erasing import orphan_packs
from picmill.store.lease import alone
from picmill.store.project import DEPARTED, FETCHES, LISTINGS, ORIGINALS, SIDES_PREFIX, Project
from picmill.store.records import State
from picmill.upkeep.provenance import keep_provenance


class Collected(TypedDict):
    objects: int
    size: int
    busy: bool  # a run was in progress, so nothing was removed


def collect(project: Project, keep: int | None = None) -> Collected:
    """With `keep`, first let go of all but the newest `keep` datasets and models, and the current model."""
    with alone(project) as nobody_writes:
        if not nobody_writes:
            return Collected(objects=0, size=0, busy=True)
        state = project.state()
        if state.damaged:
            raise RunError(f"{project.name} has damaged objects. Run it once to rebuild them, then collect.")
        if keep:
            datasets = state.datasets
            _let_go(state, keep)
            keep_provenance(project, [dataset for dataset in datasets if not state.dataset(dataset.version)])
            state = project.update(lambda state: _let_go(state, keep))
        ledgers = {FETCHES, ORIGINALS, DEPARTED, *(model.features for model in state.models)}
        ledgers.update(*(dataset.ledgers for dataset in state.datasets))
        objects, orphans = state.objects(), orphan_packs(project)
        models = {model.version for model in state.models}

        def unneeded(key: str) -> bool:
            match key.removeprefix(f"{project.folder}/").split("/"):
                case ["objects", name]:
                    return name not in objects
                case ["ledgers", name, _] if name != ORIGINALS and not name.startswith((LISTINGS, SIDES_PREFIX)):
                    return name not in ledgers or key in orphans
                case ["checkpoints", version, *_]:
                    return version in models
                case ["logs", version, *_]:
                    return version not in models
            return False

        going = {key: size for key, size in project.store.sizes(project.folder).items() if unneeded(key)}
        # A recipe is registered without a lease, so look at the pointer again. Parts go before their packs.
        for name in project.state().objects():
            going.pop(project.key(name), None)
        for key in sorted(going, key=lambda key: key.endswith(".pack")):
            project.store.delete(key)
        project.store.sweep(f"{project.folder}/ledgers")
        return Collected(objects=len(going), size=sum(going.values()), busy=False)


def _let_go(state: State, keep: int) -> None:
    newest = {model.version for model in state.models[-keep:]}
    state.models = [model for model in state.models if model.version in newest or state.in_use(model.version)]
    needed = {model.dataset for model in state.models} | {dataset.version for dataset in state.datasets[-keep:]}
    state.datasets = [dataset for dataset in state.datasets if dataset.version in needed]
    state.promoted = [version for version in state.promoted if state.model(version)]
