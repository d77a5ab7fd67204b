"""Progress of long steps. The library reports it; whoever runs the library decides whether and how it is shown."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_displays: list[Display] = []
_open: dict[str, Advance] = {}


@contextmanager
def showing(display: Display) -> Iterator[None]:
    _displays.append(display)
    try:
        yield
    finally:
        _displays.remove(display)


@contextmanager
def step(title: str, total: int | None = None) -> Iterator[Advance]:
    """Yields a function to call with each amount done. A step inside one of the same title refines that one."""
    if title in _open:
        yield _open[title]
        return
    with ExitStack() as stack:
        shown = [stack.enter_context(display(title, total)) for display in _displays]

        def advance(amount: int) -> None:
            for each in shown:
                each(amount)

        _open[title] = advance
        stack.callback(_open.pop, title, None)
        yield advance
