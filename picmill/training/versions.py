"""What names a model, and what is left to do for it. Light enough for a run that has nothing to do."""

from picmill.hashing import fingerprint
from picmill.models.plan import code_version
from picmill.recipe.model import Model
from picmill.recipe.recipe import Recipe
from picmill.store.records import DatasetRecord, State


def model_version(dataset: DatasetRecord, settings: Model) -> str:
    """The hardware has no part in it, so that a dataset version trains once, on whichever machine."""
    chosen = settings.model_dump(mode="json", exclude={"font", "glyphs"})
    return fingerprint(dataset.version, dataset.glyphs, chosen, code_version())


def is_finished(state: State, version: str, recipe: Recipe) -> bool:
    """Whether the model is trained, scored, gated and reported on."""
    model, current = state.model(version), state.current()
    if model is None or model.passed is None or not (model.scores and model.report):
        return False
    if current is None or current.forgotten:
        return model.forgotten
    return not (recipe.gate.refit and model.passed and state.refit(version) is None)
