"""How batch tasks are run and watched: on threads or a Dask cluster, with retries, progress and logs."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import as_completed
from prefect.logging.handlers import APILogHandler
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from picmill.core import host, progress
from picmill.core.errors import PicmillError, RunError, UserError
from picmill.tasks.artifacts import in_run

P = ParamSpec("P")
R = TypeVar("R")

LOCAL_TASKS = 2  # each uses every core; the second fills the first one's waits for the store

_to_prefect = APILogHandler()
_to_prefect.addFilter(in_run)


@host.shared
def running(undo: ExitStack) -> None:
    """What a flow or a task needs of whichever process it runs in."""
    undo.enter_context(host.working())
    undo.enter_context(host.one_opencv_thread())
    host.add_handler(undo, host.log, _to_prefect)


def _worth_retrying(_task: Any, _run: Any, state: Any) -> bool:
    """Our own errors have already waited out what may pass, or cannot be mended by waiting."""
    return not isinstance(state.data, PicmillError)


def stage(name: str) -> Callable[[Callable[P, R]], Task[P, R]]:
    """The store is the cache, so Prefect keeps no results."""

    def decorate(work: Callable[P, R]) -> Task[P, R]:
        @wraps(work)
        def run(*arguments: P.args, **options: P.kwargs) -> R:
            with running():
                return work(*arguments, **options)

        retrying: dict[str, Any] = {"retries": 2, "retry_delay_seconds": [1, 5], "retry_condition_fn": _worth_retrying}
        return task(name=name, cache_policy=NO_CACHE, persist_result=False, **retrying)(run)

    return decorate


def _runner(dask: str | None) -> TaskRunner[Any]:
    if not dask:
        return ThreadPoolTaskRunner(max_workers=LOCAL_TASKS)
    try:
        from distributed import Client
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise UserError("The recipe names a Dask scheduler. Install picmill with its `dask` extra.") from None
    try:
        Client(dask, timeout=10, set_as_default=False).close()
    except (OSError, ValueError):
        raise RunError(
            f"Cannot reach the Dask scheduler at {dask}. Start it, or take `dask` out of the recipe."
        ) from None
    return DaskTaskRunner(address=dask)


def run_each(title: str, work: Task[..., R], batches: Sequence[Any], dask: str | None, **shared: Any) -> list[R]:
    """Run `work` on each batch. The first failure is raised, since Prefect would let the flow complete regardless."""
    if not batches:
        return []
    if len(batches) == 1 and not dask:  # on this thread, where Ctrl-C reaches it: a crawl is one long batch
        with progress.step(title, len(batches[0])):
            return [work(batches[0], **shared)]
    with _runner(dask) as runner, progress.step(title, sum(map(len, batches))) as advance:
        futures = {runner.submit(work, {"batch": batch, **shared}): len(batch) for batch in batches}
        for future in as_completed(list(futures)):
            future.result()
            advance(futures[future])
        return [future.result() for future in futures]
