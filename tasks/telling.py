"""How a run explains itself in the Prefect UI: its name, and the lines of its log."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from uuid import UUID

import httpx
from prefect.client.schemas import FlowRun
from prefect.context import FlowRunContext, SyncClientContext
from prefect.logging.loggers import flow_run_logger

# What a message for the terminal says, and what it should say to someone with a form.
_FOR_A_FORM = {
    r"--split (\w+)": r"the field `split` set to \1",
    r"--accept-loss": "the field `accept_loss` on",
    r"--refresh": "the field `look` set to refresh",
    r"a model version or --rollback\..*": "the field `model` or the field `rollback`. Each run's log names its model.",
    r"--store": "the field `store`",
    r"run `picmill promote .+? (\w+)`": r"run the project's promote deployment with `model` set to \1",
    r"start with `picmill run`": "add a project with `picmill up RECIPE`",
    r"with `picmill (run|build)`": r"with the project's \1 deployment",
}


@dataclass
class _Told:
    run: FlowRun
    title: str | None  # None for a run that its user named
    outcomes: list[str] = field(default_factory=list)


_runs: ContextVar[tuple[_Told, ...]] = ContextVar("runs", default=())  # the run that the user started comes first


@contextmanager
def titled(title: str) -> Iterator[None]:
    context = FlowRunContext.get()
    assert context and context.flow_run
    run = context.flow_run
    told = _Told(run, _title_for(run.name, title))
    token = _runs.set((*_runs.get(), told))
    try:
        _rename(told)
        yield
    finally:
        _runs.reset(token)


def conclude(outcome: str) -> None:
    """Add a few words to the name of this run and of those that it is part of."""
    for told in _runs.get():
        if outcome not in told.outcomes:
            told.outcomes.append(outcome)
            _rename(told)


def started_run() -> UUID | None:
    """The run that the user started and is looking at. Its children show their log and their artifacts there."""
    return next((told.run.id for told in _runs.get()), None)


def tell(*lines: str) -> None:
    """To the log of the run that the user is looking at. A terminal gets its own summary."""
    logger = flow_run_logger(_runs.get()[0].run)
    for line in lines:
        logger.info("%s", for_a_form(line))


def for_a_form(text: str) -> str:
    """The text as it is, unless the run came from a deployment."""
    from_a_deployment = any(told.run.deployment_id for told in _runs.get())
    for pattern, words in _FOR_A_FORM.items() if from_a_deployment else ():
        text = re.sub(pattern, words, text)
    return text


def _rename(told: _Told) -> None:
    if told.title:
        told.run.name = ": ".join(filter(None, [told.title, ", ".join(told.outcomes)]))
        with suppress(httpx.HTTPError), SyncClientContext.get_or_create() as context:
            context.client.set_flow_run_name(told.run.id, told.run.name)


def _title_for(name: str, title: str) -> str | None:
    """Prefect records no author for a name. Its server draws two known words, and its form two that are capitalised."""
    words = name.split("-")
    if len(words) == 2 and _vocabulary().issuperset(words):
        return title
    if match := re.match(rf"{re.escape(title)}(?: \(.*?\))?(?=:|$)", name):  # a run that is tried again
        return match[0]
    # A user may have typed this one too, so it stays in sight.
    return f"{title} ({name})" if re.fullmatch(r"[A-Z][a-z]+(-[A-Z][a-z]+)+", name) else None


@cache
def _vocabulary() -> set[str]:
    from coolname.data import config  # noqa: TID251 - coolname has no other way to list its words

    rules: list[Any] = list(config.values())
    return {word for rule in rules if rule["type"] == "words" for word in rule["words"]}
