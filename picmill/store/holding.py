"""The leases that work is being done under, so that work which has lost one cannot publish."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from picmill.core.errors import RunError
from picmill.store.backend import Store


@dataclass(eq=False)
class Hold:
    store: Store
    key: str
    holder: str
    lost: str | None = None  # why; a lease once lost stays lost, since `gc` may have run meanwhile
    ended: bool = False

    def fault(self, stored: Any) -> str | None:
        """Why the stored lease is no longer this one, if so."""
        if not stored:
            return "it was removed"
        if stored["holder"] != self.holder:
            return "another run took it over"
        return "it lapsed before it was renewed" if stored["until"] < time.time() else None

    def confirm(self) -> None:
        if not self.lost:
            fault = self.fault(self.store.read_pointer(self.key))
            if fault and not self.ended:
                self.lost = fault
        if self.lost:
            raise RunError(
                f"This run lost its lease ({PurePosixPath(self.key).stem.partition('-')[0]}) in {self.store.url}, "
                f"and stopped before publishing. Run again to resume. The cause: {self.lost.rstrip('.')}."
            )


# Prefect hands the context on to its task threads. A thread without one answers for every lease of the process.
_in_context: ContextVar[tuple[Hold, ...]] = ContextVar("holds", default=())
_in_process: set[Hold] = set()


@contextmanager
def holding(hold: Hold) -> Iterator[None]:
    token = _in_context.set((*_in_context.get(), hold))
    _in_process.add(hold)
    try:
        yield
    finally:
        hold.ended = True
        _in_process.remove(hold)
        _in_context.reset(token)


def confirm_leases(store: Store, folder: str) -> None:
    """Raise RunError if the caller works under a lost lease of the project in `folder`."""
    for hold in _in_context.get() or _in_process.copy():
        if hold.store.url == store.url and hold.key.startswith(f"{folder}/"):
            hold.confirm()
