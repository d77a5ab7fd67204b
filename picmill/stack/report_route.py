"""The page of the stack's Prefect server that a report's link leads to."""

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from picmill.core.errors import PicmillError
from picmill.report.links import PATH, is_valid
from picmill.report.standing import with_standing
from picmill.store.backend import Missing
from picmill.store.opening import open_store
from picmill.store.project import Project

HEADERS = {
    # The UI keeps the password in its origin's storage. `sandbox` gives the page another origin, and no scripts.
    "Content-Security-Policy": (
        "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",  # `forget` cannot reach a browser's cache
    "X-Content-Type-Options": "nosniff",
}
REMEDY = "Run `picmill report NAME` in the stack's folder to open a project's report."


def report_route(password: str) -> Route:
    def answer(request: Request) -> Response:
        query = request.query_params
        if not is_valid(query, password):
            return _plain(403, f"This link is wrong or has expired. {REMEDY}")
        try:
            page = _page(Project(open_store(query["store"]), query["project"]), query["model"])
        except Missing:
            page = None
        except PicmillError as error:
            return _plain(502, f"The report cannot be read. {error}")
        return HTMLResponse(page, headers=HEADERS) if page else _plain(410, f"This report was deleted. {REMEDY}")

    return Route(PATH, answer)


def _page(project: Project, version: str) -> bytes | None:
    state = project.state()
    if not any(model.version.startswith(version) for model in state.models):
        return None
    model = project.scored(version)
    return with_standing(project.get(model.report), state, model) if model.report else None


def _plain(status: int, message: str) -> Response:
    return PlainTextResponse(f"{message}\n", status, HEADERS)
