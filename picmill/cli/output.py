"""The terminal: results on standard output, progress and messages on standard error."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from picmill.core import progress


def plain(text: object) -> str:
    """Class names and URLs come from sites, and must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", str(text))


def say(*lines: object) -> None:
    print(plain("\n".join(map(str, lines))))


def tell(text: object) -> None:
    print(plain(text), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value))


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def _line(title: str, total: int | None) -> Iterator[progress.Advance]:
    if total:
        tell(f"{title} ({total:,})")
    yield lambda amount: None


@contextmanager
def reporting() -> Iterator[None]:
    """Progress bars on a terminal; a line for each step in a log."""
    logger = logging.getLogger("picmill")
    logger.addHandler(_Messages())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    if not sys.stderr.isatty():
        with progress.showing(_line):
            yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)

    @contextmanager
    def bar(title: str, total: int | None) -> Iterator[progress.Advance]:
        task = bars.add_task(title, total=total)
        bars.start()
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()

    with progress.showing(bar):
        yield


class Silence(logging.NullHandler):
    """Stands in for Prefect's console handler, whose options it accepts."""

    def __init__(self, **_options: Any) -> None:
        super().__init__()
