"""The user's own choice of the current model."""

from picmill.core.errors import UserError
from picmill.report.standing import refresh_reports
from picmill.store.project import Project
from picmill.store.records import State


def choose_model(project: Project, version: str | None, rollback: bool) -> str:
    """Returns the model that is then current. One that was never scored is scored first."""
    if bool(version) == rollback:
        raise UserError("Give either a model version or --rollback. `picmill status` lists the versions.")
    if version:
        model = project.model(version)
        version = model.version
        if not model.metrics and not model.forgotten:
            from picmill.training.assessment import Assessment

            Assessment(project, model).judge()

    def change(state: State) -> None:
        usable = {model.version for model in state.models if not model.forgotten}
        if not version:
            state.promoted = [earlier for earlier in state.promoted[:-1] if earlier in usable]
            if not state.promoted:
                raise UserError(
                    f"{project.name} has no earlier promoted model that may be used. Name a version instead."
                )
        elif version not in usable:
            raise UserError(f"Model {version} was trained on forgotten pictures, and cannot be promoted again.")
        state.promote(version or state.promoted[-1], by_user=True)

    current = project.update(change).promoted[-1]
    refresh_reports(project)
    return current
