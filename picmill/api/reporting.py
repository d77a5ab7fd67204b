"""What an operation shows on standard error while it works: progress and messages."""

import logging
import re
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache, wraps
from typing import Any

from picmill.core import host, progress


def plain(text: object) -> str:
    """Class names and URLs come from sites, and must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", str(text))


def tell(text: object) -> None:
    print(plain(text), file=sys.stderr)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def _line(title: str, total: int | None) -> Iterator[progress.Advance]:
    if total:
        tell(f"{title} ({total:,})")
    yield lambda amount: None


@cache
def _bars() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def _bar(title: str, total: int | None) -> Iterator[progress.Advance]:
    bars = _bars()
    task = bars.add_task(title, total=total)
    bars.start()
    try:
        yield lambda amount: bars.advance(task, amount)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


@host.shared
def reporting(undo: ExitStack) -> None:
    """Progress bars on a terminal; a line for each step in a log or a notebook."""
    undo.enter_context(host.working())
    if not (host.has_own_handler(host.log) or host.log.propagate and host.has_own_handler(logging.root)):
        host.add_handler(undo, host.log, _Messages(), propagate=False)
    if host.log.level <= logging.INFO:
        undo.enter_context(progress.showing(_bar if sys.stderr.isatty() else _line))


def reported(operation: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(operation)
    def call(*arguments: Any, **options: Any) -> Any:
        with reporting():
            result = operation(*arguments, **options)
        return _line_by_line(result) if isinstance(result, Generator) else result

    call.__module__ = "picmill"  # where pickle finds it
    return call


def _line_by_line(lines: Generator[Any, None, None]) -> Iterator[Any]:
    """Between two lines the process is the caller's, who may never ask for the next."""
    with closing(lines):
        while True:
            with reporting(), host.one_opencv_thread():
                line = next(lines, None)
            if line is None:
                return
            yield line
