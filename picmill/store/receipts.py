"""Receipts in a pointer, by which a writer learns whether a write whose reply was lost took effect.

A pointer keeps the newest receipt of each recent writer, oldest first. A writer is a thread, which settles one write
before it starts the next, so others cannot push its receipt out by writing often.
"""

import os
import threading
import uuid
from typing import Any

FIELD = "_receipts"
WRITERS = 64

_thread = threading.local()


def new_receipt() -> str:
    if getattr(_thread, "pid", None) != os.getpid():  # a forked child is another writer
        _thread.pid, _thread.writer = os.getpid(), uuid.uuid4().hex[:12]
    return f"{_thread.writer}-{uuid.uuid4().hex[:12]}"


def take_receipts(stored: Any) -> list[str]:
    """Remove them, leaving the pointer's own value."""
    return stored.pop(FIELD, []) if isinstance(stored, dict) else []


def with_receipt(value: Any, earlier: list[str], receipt: str) -> Any:
    if not isinstance(value, dict):
        return value
    writer = receipt.partition("-")[0]
    return value | {FIELD: [*(other for other in earlier if not other.startswith(writer)), receipt][-WRITERS:]}


def overrun(before: list[str], now: list[str]) -> bool:
    """Whether a receipt that was added after `before` may have been pushed out by now."""
    return len(now) >= WRITERS and set(before).isdisjoint(now)
