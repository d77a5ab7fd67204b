"""The server's answers, as OpenAPI describes them."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from picmill.serving import limits


class Prediction(BaseModel):
    """What a line of `picmill predict --json` holds."""

    source: str = Field(description="The file's name in the form, or `upload`.")
    label: str = Field(description="The most probable class, even for an unfamiliar picture.")
    probabilities: dict[str, float] = Field(description="Each class's probability.")
    unfamiliar: bool | None = Field(description="Whether the picture is unlike everything that was trained on.")
    face: list[int] | None = Field(None, description="From a face model: the face's x, y, width and height.")
    other_faces: list["Prediction"] | None = Field(None, description="From a model that keeps every face: the rest.")
    glyph: str | None = Field(None, description="From a glyph model: its drawing, as a `data:` address.")
    warning: str | None = Field(None, description="Why this model's answers are in doubt.")


class Failure(BaseModel):
    """Why there is no prediction."""

    error: str = Field(description="The cause. For an unusable picture it starts with a reason, such as `corrupt:`.")
    source: str | None = Field(None, description="The name of an unusable picture.")


class Share(BaseModel):
    """How many pictures were unfamiliar."""

    pictures: int = Field(description="The pictures that were given a class.")
    unfamiliar: int = Field(description="Those of them that were unfamiliar.")
    share: float | None = Field(description="From 0 to 1, or null before the first picture.")


class Unfamiliar(BaseModel):
    """Counted since this model began to answer."""

    overall: Share = Field(description="Of all its pictures.")
    recent: Share = Field(description="Of its last 1,000 pictures.")


class Health(BaseModel):
    """A server that has a token gives only `status` to a request without one."""

    status: Literal["ok", "no_model"] = Field(description="Whether a model answers.")
    model: str | None = Field(None, description="The project's name.")
    version: str | None = Field(None, description="The model's version.")
    classes: list[str] | None = Field(None, description="The model's classes.")
    warning: str | None = Field(None, description="Why this model's answers are in doubt.")
    unfamiliar: Unfamiliar | None = Field(None, description="The share of unfamiliar pictures.")
    waiting: int | None = Field(None, description="The requests that have arrived and have no answer yet.")
    problem: str | None = Field(None, description="Why the server cannot look for a newer model, or load it.")


_FILE = {"type": "string", "format": "binary"}
_FAILURES = {
    400: "The request is empty, or its form is damaged or does not hold exactly one file.",
    401: "The token is missing or wrong.",
    403: "The server has no token, and the request comes from another site's page or names another host.",
    408: f"The upload paused for {limits.STALL_SECONDS} s, or took over {limits.UPLOAD_SECONDS} s.",
    413: f"The request is over {limits.BODY_BYTES >> 20} MiB, or the picture has too many bytes or pixels.",
    422: "The picture cannot be used: it is no picture, is damaged, or lacks the face that the model needs.",
    503: "There is no model yet, or too many requests are waiting. Try again.",
}
PREDICT: dict[str, Any] = {
    "responses": {200: {"model": Prediction, "description": "The answer."}}
    | {status: {"model": Failure, "description": text} for status, text in _FAILURES.items()},
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "content": {
                "application/octet-stream": {"schema": _FILE},
                "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}}},
            },
        }
    },
}
HEALTH: dict[str, Any] = {
    "responses": {
        200: {"model": Health, "description": "A model answers."},
        401: {"model": Failure, "description": "A token was sent, and is wrong."},
        503: {"model": Health, "description": "There is no model yet."},
    }
}
