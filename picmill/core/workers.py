"""Spreading work over the machine's cores."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from functools import partial
from itertools import chain
from multiprocessing import current_process
from operator import call
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from picmill.core.errors import RunError
from picmill.core.host import variables
from picmill.core.machine import cores

T = TypeVar("T")
R = TypeVar("R")

IDLE_SECONDS = 20  # after which a worker process gives back its memory
_WORTH_PROCESSES = 8  # chunks: fewer are done before processes would have started
# For the workers, and for the helper processes, which can only be given them through this process's environment.
_ISOLATION = {"PYTHONSAFEPATH": "1", "PYTHONWARNINGS": "ignore"}  # a script in the user's folder must not be imported
_SETTINGS = _ISOLATION | {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # glibc would return each picture's arrays to the system, and fetching new pages takes a third of the time.
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}

_started = threading.Event()
_starting = threading.Lock()


def on_threads(function: Callable[[T], R], jobs: Iterable[T], threads: int | None = None) -> Iterator[R]:
    """Like `map`, on threads that stay a bounded way ahead of the consumer."""
    threads = threads or cores()
    with ThreadPoolExecutor(threads) as pool:
        yield from _ahead(pool, function, jobs, threads + 1)


def in_chunks(
    function: Callable[..., list[R]],
    values: Sequence[T],
    length: int,
    arguments: Callable[[Sequence[T]], tuple[Any, ...]] = lambda chunk: (chunk,),
) -> list[R]:
    """The joined results of `function` for each chunk of `values`, which should take about a tenth of a second.

    For work in steps so small that threads would queue for the interpreter. Much of it goes to other processes.
    """
    starts = range(0, len(values), length)
    jobs = (partial(function, *arguments(values[start : start + length])) for start in starts)
    # A Dask worker is a daemon, and may not have children.
    if len(starts) < (2 if _started.is_set() else _WORTH_PROCESSES) or cores() == 1 or current_process().daemon:
        with threadpool_limits(1, "blas"):
            return list(chain.from_iterable(map(call, jobs)))
    try:
        return list(chain.from_iterable(_ahead(processes(), call, jobs, 3 * cores())))
    except BrokenExecutor:
        raise RunError("A worker process died, perhaps for lack of memory. Nothing is lost: run again.") from None


def processes() -> Executor:
    # Unlike multiprocessing, loky neither forks a process that has threads or a GPU nor runs the user's script again.
    from loky import get_reusable_executor

    _started.set()
    with _starting, variables(_ISOLATION):
        pool = get_reusable_executor(
            cores(), timeout=IDLE_SECONDS, initializer=_serve, initargs=(os.getpid(),), env=_SETTINGS
        )
        pool.submit(int)  # the first job starts the processes
        return pool


def _ahead(pool: Executor, function: Callable[[T], R], jobs: Iterable[T], lead: int) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    for job in jobs:
        pending.append(pool.submit(function, job))
        if len(pending) > lead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _serve(parent: int) -> None:
    """Ctrl-C is for the parent to answer, and a worker does not outlive a parent that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
