"""The memory that decoding may take at once, however many cores share the work."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager

THREADS_BYTES = 1_000_000_000  # for all the threads of a process
WORKERS_BYTES = 250_000_000  # for all its worker processes together, in equal shares
_WORTH_RETURNING = 32_000_000  # bytes: fewer are better kept for the next picture

# glibc keeps what a thread frees for that thread, so each would go on holding a large picture's worth.
_return_memory = getattr(ctypes.CDLL(None), "malloc_trim", None)
_queue = threading.Lock()
_released = threading.Condition()
_taken = 0


class OverShare(Exception):
    """A picture needs more than a worker process may take, and is left for the threads of the main one."""


@contextmanager
def reserved(size: int) -> Iterator[None]:
    """Waits until `size` bytes are free. What needs more than the whole budget runs alone. Must not be nested."""
    global _taken
    size = min(size, THREADS_BYTES)
    # Whoever waits holds the queue, or a stream of small pictures would keep a large one waiting for good.
    with _queue, _released:
        _released.wait_for(lambda: _taken + size <= THREADS_BYTES)
        _taken += size
    try:
        yield
    finally:
        if _return_memory and size > _WORTH_RETURNING:
            _return_memory(0)
        with _released:
            _taken -= size
            _released.notify()
