"""One project in a store: its pointer, its objects and its ledgers."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from picmill.core.errors import UserError
from picmill.core.hashing import sha256
from picmill.core.item import Item
from picmill.recipe.recipe import Recipe, project_name
from picmill.store.backend import Store
from picmill.store.holding import confirm_leases
from picmill.store.ledger import Ledger, decode_table, get_named, put_named
from picmill.store.neighbours import warn_if_shadowing, whereabouts
from picmill.store.opening import open_store
from picmill.store.records import DatasetRecord, ModelRecord, State, recipe_object

FETCHES = "fetches"
ORIGINALS = "originals"
LISTINGS = "listings"
DEPARTED = "departed"
SIDES_PREFIX = "sides-"


class Project:
    """Cheap to make and to send to a worker: only the store's address and the name travel."""

    def __init__(self, store: Store, name: str) -> None:
        try:
            self.name = project_name(name)
        except ValueError as error:
            raise UserError(f"'{name}' is not a project's name: {error}.") from None
        self.store = store
        self.folder = f"projects/{self.name}"
        self.pointer = f"{self.folder}/project.json"
        self._ledgers: dict[str, Ledger] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Project, (self.store, self.name)

    def exists(self) -> bool:
        return self.store.get_tagged(self.pointer) is not None

    def state(self) -> State:
        return State.model_validate(self.store.read_pointer(self.pointer) or {})

    def update(self, change: Callable[[State], object]) -> State:
        """Apply `change` once, by a conditional write. It may be called more than once. Raises under a lost lease."""

        def changed(stored: Any) -> Any:
            state = State.model_validate(stored or {})
            before = state.model_dump(mode="json")  # not `stored`, which in an older format lacks the newer fields
            change(state)
            state.note_changes(before["recipe"], before["reviews"])
            if not stored:
                warn_if_shadowing(self.store, self.name, state)
            after = state.model_dump(mode="json")
            idle = stored and after == before
            if not idle:
                self.store.create()
            confirm_leases(self.store, self.folder)
            return stored if idle else after

        return State.model_validate(self.store.update_pointer(self.pointer, changed))

    def ledger(self, name: str) -> Ledger:
        return self._ledgers.setdefault(name, Ledger(self.store, f"{self.folder}/ledgers/{name}"))

    def ledger_names(self) -> list[str]:
        return self.store.folders(f"{self.folder}/ledgers")

    def ledgers(self, prefix: str = "") -> list[Ledger]:
        return [self.ledger(name) for name in self.ledger_names() if name.startswith(prefix)]

    def key(self, name: str) -> str:
        return f"{self.folder}/objects/{name}"

    def put(self, data: bytes, suffix: str) -> str:
        """Store an object and return its name: its hash and `suffix`."""
        return put_named(self.store, f"{self.folder}/objects", data, suffix).rpartition("/")[2]

    def get(self, name: str) -> bytes:
        return get_named(self.store, self.key(name))

    def put_json(self, value: object) -> str:
        return self.put(json.dumps(value, sort_keys=True).encode(), ".json")

    def get_json(self, name: str) -> Any:
        return json.loads(self.get(name))

    def register(self, recipe: Recipe) -> str:
        """Make `recipe` the project's, creating the store and the project if need be. Returns its version."""
        self.store.create()
        version = self.put_json(recipe.model_dump(mode="json")).removesuffix(".json")
        self.update(lambda state: setattr(state, "recipe", version))
        return version

    def recipe_version(self, version: str | None = None) -> str:
        """The project's own recipe, or the stored one that starts with `version`."""
        if version and len(version) == len(sha256(b"")):
            return version
        state = self.state()
        if not state.recipe:
            raise UserError(f"The project {self.name} has no recipe. Give it one with `picmill run RECIPE`.")
        known = {state.recipe, *(each.recipe for each in state.datasets), *(each.recipe for each in state.models)}
        found = [each for each in known if each.startswith(version)] if version else [state.recipe]
        if len(found) != 1:
            versions = ", ".join(sorted(each[:8] for each in known))
            raise UserError(f"{self.name} has no one recipe version like '{version}'. It has {versions}.")
        return found[0]

    def recipe(self, version: str | None = None) -> Recipe:
        return Recipe.model_validate(self.get_json(recipe_object(self.recipe_version(version))))

    def variant(self, version: str | None, preset: str | None = None, split: str | None = None) -> str:
        """A recipe with one run's own choices, which does not become the project's. Returns its version."""
        version = self.recipe_version(version)
        if not (preset or split):
            return version
        return self.put_json(self.recipe(version).choosing(preset, split).model_dump(mode="json")).removesuffix(".json")

    def reviews(self) -> dict[str, dict[str, Any]]:
        name = self.state().reviews
        return self.get_json(name) if name else {}

    def dataset(self, version: str | None = None) -> DatasetRecord:
        """The newest dataset version, or the one that starts with `version`."""
        datasets = self.state().datasets
        if not datasets:
            raise UserError(f"The project {self.name} has no dataset yet. Make one with `picmill build`.")
        return self._pick(datasets, version, "dataset") if version else datasets[-1]

    def model(self, version: str | None = None) -> ModelRecord:
        """The current model, or the one that starts with `version`."""
        state = self.state()
        record = self._pick(state.models, version, "model") if version else state.current()
        if record is None:
            raise UserError(f"The project {self.name} has no promoted model yet. Train one with `picmill run`.")
        return record

    def scored(self, version: str | None = None) -> ModelRecord:
        """As `model`, but for a refit the model that it repeats, whose score and report it shares."""
        model = self.model(version)
        return self.model(model.refit_of) if model.refit_of else model

    def items(self, dataset: DatasetRecord) -> list[Item]:
        return [Item.from_row(row) for row in decode_table(self.get(dataset.items))]

    def _pick(self, records: list[Any], version: str, kind: str) -> Any:
        found = [record for record in records if record.version.startswith(version)]
        if len(found) != 1:
            problem = "several" if found else "no"
            newest = ", ".join(record.version for record in records[:-6:-1]) or "still to come"
            raise UserError(f"{self.name} has {problem} {kind} versions like '{version}'. The newest are {newest}.")
        return found[0]


def projects_in(store: Store) -> list[Project]:
    return [project for name in store.folders("projects") if (project := Project(store, name)).exists()]


def open_project(name: str, store: str | Path | None = None) -> Project:
    project = Project(open_store(store), name)
    if not project.exists():
        names = ", ".join(other.name for other in projects_in(project.store))
        remedy = f"It holds {names}." if names else "It is empty: check --store, or start with `picmill run`."
        remedy = whereabouts(project.store, project.name) or remedy
        raise UserError(f"There is no project {name} in the store {project.store.url}. {remedy}")
    return project
