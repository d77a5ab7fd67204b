"""What picmill last asked of a deployment. Whatever differs from it on the server is the user's doing."""

from typing import Any
from uuid import UUID

from prefect.client.schemas.responses import DeploymentResponse
from pydantic import BaseModel

# An annotation in the deployment's parameter schema: the UI neither shows nor edits it, it is written in the same
# request as the settings that it describes, and it goes when the deployment does. Labels cannot be updated.
KEY = "x-picmill"


class Note(BaseModel):
    deployment: str
    description: str
    parameters: dict[str, Any]
    job_variables: dict[str, Any]
    cron: str | None = None  # the recipe's schedule; None until a recipe is given
    schedule: UUID | None = None  # the schedule made from it
    automations: list[str] = []  # made once, and not again


def read_note(deployment: DeploymentResponse) -> Note | None:
    """None if `prefect deploy` or an older picmill made the deployment, or if it is the UI's duplicate of another."""
    stored = (deployment.parameter_openapi_schema or {}).get(KEY)
    return Note.model_validate(stored) if stored and stored["deployment"] == deployment.name else None


def annotated(schema: dict[str, Any], note: Note) -> dict[str, Any]:
    return schema | {KEY: note.model_dump(mode="json")}
