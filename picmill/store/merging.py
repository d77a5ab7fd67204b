"""The pointer that a copy leaves in its target: the source's versions, and the newer of each decision."""

from picmill.store.project import Project
from picmill.store.records import ModelRecord, State


def merged(source: Project, ours: State, target: Project, theirs: State) -> tuple[State, list[str]]:
    """`theirs` has no version that `ours` lacks. Also returns what was kept of the target's, in words."""
    state = ours.model_copy(deep=True)
    state.losses_accepted = max(ours.losses_accepted, theirs.losses_accepted)
    state.damaged = sorted({*ours.damaged, *theirs.damaged})
    for model in theirs.models:
        _merge_model(state, theirs, model)
    kept = {
        "current model": _keep_promotion(state, theirs),
        "recipe": _keep_recipe(state, theirs),
        "review decisions": _merge_reviews(state, theirs, source, target),
    }
    # The newest dataset follows from the recipe, and the user's choice of a model stands on it.
    if (kept["recipe"] or kept["current model"]) and len(theirs.datasets) == len(state.datasets):
        order = [dataset.version for dataset in theirs.datasets]
        state.datasets.sort(key=lambda dataset: order.index(dataset.version))
    return state, [what for what, was in kept.items() if was]


def _merge_model(state: State, theirs: State, their: ModelRecord) -> None:
    our = state.model(their.version)
    assert our
    if (their.judged or "", bool(their.metrics)) > (our.judged or "", bool(our.metrics)):
        newer = their.model_copy()
        if state.dataset(their.dataset) != theirs.dataset(their.dataset):
            newer.report = None  # it may show a picture that the source has forgotten
        state.models[state.models.index(our)] = newer
        our, their = newer, our
    our.forgotten |= their.forgotten
    if their.withdrawn and not our.withdrawn:
        state.withdraw(our, their.withdrawn)


def _keep_promotion(state: State, theirs: State) -> bool:
    if not theirs.promoted:
        return False
    ours_since, theirs_since = state.current_since or "", theirs.current_since or ""
    # Times are whole seconds, and format 1 has none. Then only a history that goes on from the target's is newer.
    goes_on = not theirs.chosen_on and state.promoted[: len(theirs.promoted)] == theirs.promoted
    newer = ours_since > theirs_since or (ours_since == theirs_since and goes_on)
    # As in one store, the gate does not overrule the user until the data changes.
    overrules = not state.chosen_on and theirs.choice_stands() and theirs.chosen_on == state.datasets[-1].version
    current = state.model(theirs.promoted[-1])
    if state.promoted and newer and (not overrules or (current and current.forgotten)):
        return False
    differs = state.promoted[-1:] != theirs.promoted[-1:]
    state.promoted, state.current_since, state.chosen_on = theirs.promoted, theirs.current_since, theirs.chosen_on
    return differs


def _keep_recipe(state: State, theirs: State) -> bool:
    if not theirs.recipe or state.recipe_since > theirs.recipe_since:
        return False
    differs = state.recipe != theirs.recipe
    state.recipe, state.recipe_since = theirs.recipe, theirs.recipe_since
    return differs


def _merge_reviews(state: State, theirs: State, source: Project, target: Project) -> bool:
    """A decision has no date. Where two differ, the source's wins only if it was made knowing the target's."""
    if theirs.reviews in (None, state.reviews):
        return False
    if theirs.reviews in state.earlier_reviews and state.reviews not in theirs.earlier_reviews:
        return False
    ours = source.get_json(state.reviews) if state.reviews else {}
    both = ours | target.get_json(theirs.reviews or "")
    state.note_earlier_reviews(*theirs.earlier_reviews, theirs.reviews, state.reviews)
    state.reviews = target.put_json(both)
    return both != ours
