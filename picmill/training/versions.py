"""What names a model, and what is left to do for it. Light enough for a run that has nothing to do."""

from picmill.core.hashing import fingerprint
from picmill.models.plan import code_version
from picmill.recipe.model import Model
from picmill.recipe.recipe import Recipe
from picmill.store.records import DatasetRecord, ModelRecord, State


def model_version(dataset: DatasetRecord, settings: Model) -> str:
    """The hardware has no part in it, so that a dataset version trains once, on whichever machine."""
    chosen = settings.model_dump(mode="json", exclude={"font", "glyphs"})
    return fingerprint(dataset.version, dataset.glyphs, chosen, code_version())


def situation(state: State, recipe: Recipe) -> str:
    """What the gate's answer for a model depends on, besides the model."""
    current = state.current()
    rival = current and (current.version, current.forgotten, state.choice_stands())
    return fingerprint(rival, state.datasets[-1].version, recipe.gate.model_dump(exclude={"refit"}))


def is_judged(state: State, model: ModelRecord, recipe: Recipe) -> bool:
    """Whether the gate's answer still stands. A model that is not in use gets a new one when the situation changes."""
    if model.passed is None:
        return False
    return state.in_use(model.version) or state.choice_stands() or model.judged_in == situation(state, recipe)


def is_finished(state: State, version: str, recipe: Recipe) -> bool:
    """Whether the model is trained, scored, gated and reported on."""
    model = state.model(version)
    if model is None or not (model.scores and model.report and is_judged(state, model, recipe)):
        return False
    return not (recipe.gate.refit and model.passed and not model.forgotten and state.refit(version) is None)


def wants_training(state: State, version: str, recipe: Recipe) -> bool:
    """For a watch, which leaves alone a model of the same data that a run with choices of its own made current."""
    model, current = state.model(version), state.current()
    rival = current and model and current.dataset == model.dataset and not (current.forgotten or state.in_use(version))
    return not (rival and model and model.passed) and not is_finished(state, version, recipe)
