"""The routes. The event loop only moves bytes; pictures are answered on the threads that it is given."""

import asyncio
import json
import logging
from collections.abc import Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any, cast

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from picmill.core.reasons import Reason
from picmill.serving import pages, schema
from picmill.serving.access import Access
from picmill.serving.connections import Connections, Peer
from picmill.serving.current import Current, Served
from picmill.serving.forms import picture_in
from picmill.serving.limits import Refused
from picmill.serving.uploads import Uploads

log = logging.getLogger(__name__)

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_PAGE_HEADERS = _HEADERS | {"Content-Security-Policy": "frame-ancestors 'none'"}  # the rest is in each page


def application(current: Current, access: Access, connections: Connections, threads: Executor) -> ASGIApp:
    app = FastAPI(
        title="picmill",
        version="1",
        openapi_url=None,  # and so none of FastAPI's own pages, which load their code from another site
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    uploads = Uploads()

    def serving() -> Served:
        if served := current.served:
            return served
        raise Refused(503, "There is no model yet. This server answers as soon as one is promoted.")

    def answer(body: bytes, content_type: str, peer: Peer) -> tuple[Served, dict[str, Any]]:
        if not connections.is_open(peer):
            raise Refused(400, "The request was abandoned.")
        source, picture = picture_in(body, content_type)
        served = serving()
        try:
            line = {**served.predict(picture), "source": source}
        except Exception as error:
            log.warning("Model %s failed on a picture. %s: %s", served.version, type(error).__name__, error)
            raise Refused(500, "The model failed on this picture. The server's log says how.") from None
        for other in line.get("other_faces", ()):
            other["source"] = source
        return served, line

    @app.post("/predict", summary="Answer for one picture", operation_id="predict", **schema.PREDICT)
    async def predict(request: Request) -> Response:
        """Send the picture as the body, with any content type, or as a multipart form's file, with any field name."""
        access.check_token(request.headers)
        serving()
        peer = request.scope["client"]
        async with uploads.body(request, partial(connections.heard, peer)) as body:
            with connections.answering(peer):
                job = partial(answer, body, request.headers.get("content-type", ""), peer)
                served, line = await asyncio.get_running_loop().run_in_executor(threads, job)
        if line.get("unfamiliar") is not None:
            served.tally.add(line["unfamiliar"])
        status = 200 if "error" not in line else 413 if line["error"].startswith(Reason.TOO_LARGE) else 422
        return _json(line, status, {"Picmill-Model": served.version})

    @app.get("/health", summary="Say which model answers", operation_id="health", **schema.HEALTH)
    async def health(request: Request) -> Response:
        """It also gives the share of unfamiliar pictures, which rises when they drift from the training data."""
        served = current.served
        found = schema.Health(status="ok" if served else "no_model")
        if not access.has_token or "authorization" in request.headers:
            access.check_token(request.headers)
            found.waiting, found.problem = uploads.waiting, current.problem
            if served:
                found.model, found.version, found.classes = served.name, served.version, list(served.classes)
                found.warning, found.unfamiliar = served.warning, served.tally.shares()
        return _json(found.model_dump(exclude_unset=True), 200 if served else 503)

    described = app.openapi()
    if access.has_token:
        described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        described["security"] = [{"token": []}]
    drop_page, api_page = pages.drop_page(access.has_token), pages.api_page(described, access.has_token)
    app.add_route("/", lambda request: HTMLResponse(drop_page, headers=_PAGE_HEADERS))
    app.add_route("/openapi.json", lambda request: _json(described, 200))
    app.add_route("/docs", lambda request: HTMLResponse(api_page, headers=_PAGE_HEADERS))

    @app.exception_handler(HTTPException)
    async def misdirected(request: Request, error: HTTPException) -> Response:
        message = f"{error.detail}. This server has POST /predict and GET /health; /docs describes them."
        return _json({"error": message}, error.status_code, error.headers)

    @app.exception_handler(Refused)
    async def refused(request: Request, error: Refused) -> Response:
        return _refusal(error)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        connections.heard(scope["client"])
        request, respond = Request(scope, receive), cast(ASGIApp, app)
        try:
            access.check_site(request.headers)
            # FastAPI's routing and middleware would add a few percent to the cost of a fast model's answer.
            if (scope["method"], scope["path"]) == ("POST", "/predict"):
                respond = await predict(request)
        except Refused as error:
            respond = _refusal(error)
        await respond(scope, receive, send)

    return guarded


def _refusal(error: Refused) -> Response:
    # An error from a thread is in a cycle with its future, and its traceback would keep the body and the model alive.
    error.__traceback__ = error.__context__ = None
    return _json({"error": str(error)}, error.status, error.headers)


def _json(value: object, status: int, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(value) + "\n", status, {**_HEADERS, **(headers or {})}, "application/json")
