"""How batch tasks are run and watched: on threads or a Dask cluster, with retries, progress and logs."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.futures import as_completed
from prefect.logging.handlers import APILogHandler
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from picmill import progress
from picmill.errors import PicmillError, RunError, UserError

P = ParamSpec("P")
R = TypeVar("R")

LOCAL_TASKS = 2  # each uses every core; the second fills the first one's waits for the store
ARTIFACT_SECONDS = 3


def _worth_retrying(_task: Any, _run: Any, state: Any) -> bool:
    """Our own errors have already waited out what may pass, or cannot be mended by waiting."""
    return not isinstance(state.data, PicmillError)


def stage(name: str) -> Callable[[Callable[P, R]], Task[P, R]]:
    """The store is the cache, so Prefect keeps no results."""
    return task(
        name=name,
        retries=2,
        retry_delay_seconds=[1, 5],
        retry_condition_fn=_worth_retrying,
        cache_policy=NO_CACHE,
        persist_result=False,
    )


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
    with _runner(dask) as runner, progress.step(title, sum(map(len, batches))) as advance:
        futures = {runner.submit(work, {"batch": batch, **shared}): len(batch) for batch in batches}
        for future in as_completed(list(futures)):
            future.result()
            advance(futures[future])
        return [future.result() for future in futures]


@contextmanager
def progress_artifact(title: str, total: int | None) -> Iterator[progress.Advance]:
    """Shows a step in the Prefect UI once it has lasted a few seconds."""
    done, due, artifact = 0, time.monotonic() + ARTIFACT_SECONDS, None

    def advance(amount: int) -> None:
        nonlocal done, due, artifact
        done += amount
        if total and time.monotonic() >= due and _in_run():
            due = time.monotonic() + ARTIFACT_SECONDS
            artifact = artifact or create_progress_artifact(0.0, description=title)
            update_progress_artifact(artifact, min(100.0, 100 * done / total))  # type: ignore[arg-type]

    yield advance
    if artifact:
        update_progress_artifact(artifact, 100.0)  # type: ignore[arg-type]


def _in_run(_record: object = None) -> bool:
    return bool(FlowRunContext.get() or TaskRunContext.get())


_to_prefect = APILogHandler()
_to_prefect.addFilter(_in_run)
logging.getLogger("picmill").addHandler(_to_prefect)
logging.getLogger("picmill").setLevel(logging.INFO)
