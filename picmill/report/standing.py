"""Which model is in use now. A stored report never changes, so this is put into each copy that is shown."""

import html
import re
from pathlib import Path

from picmill.store.pages import pages_folder, write_page
from picmill.store.project import Project
from picmill.store.records import ModelRecord, State, timestamp

_PLACE = re.compile(rb'<main>(?:\n<section class="card" id="standing">.*?</section>)?', re.DOTALL)


def write_report(project: Project, model: ModelRecord) -> Path:
    path = write_page(project, f"report-{model.version}", project.get(model.report or ""))
    refresh_reports(project)
    return path


def refresh_reports(project: Project) -> None:
    state = project.state()
    for model in state.models:
        if (path := pages_folder(project) / f"report-{model.version}.html").exists():
            path.write_bytes(with_standing(path.read_bytes(), state, model))


def with_standing(page: bytes, state: State, model: ModelRecord) -> bytes:
    card = f'<main>\n<section class="card" id="standing">{_words(state, model)}</section>'
    return _PLACE.sub(lambda _: card.encode(), page, count=1)


def _words(state: State, model: ModelRecord) -> str:
    current = state.current()
    since = f" since {_day(state.current_since)}" if state.current_since else ""
    by = ", by your choice" if state.chosen_on else ""
    if state.in_use(model.version):
        now = f"<b>This model is in use</b>{since}{by}."
    elif current:
        now = (
            f"<b>This model is not in use.</b> Model <code>{html.escape(current.version)}</code> is in use{since}{by}."
        )
    else:
        now = "<b>No model is in use.</b>"
    judged = f" and judged by the gate on {_day(model.judged)}" if model.judged else ""
    dates = (
        f'<span class="muted">This one was trained on {_day(model.created)}{judged}. As of {_day(timestamp())}.</span>'
    )
    return f"<p>{now} {dates}</p>" + (
        f'<p class="caveat">{html.escape(model.withdrawn)}</p>' if model.withdrawn else ""
    )


def _day(moment: str) -> str:
    return html.escape(f"{moment[:10]} {moment[11:16]} UTC")
