"""The three ways to train, behind one interface."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from picmill.errors import UserError
from picmill.models import weights
from picmill.models.examples import Examples, History, Trained
from picmill.models.frameworks import start_keras
from picmill.models.plan import Plan

__all__ = ["Examples", "Trained", "refit", "train"]


def train(
    plan: Plan,
    classes: list[str],
    train: Examples,
    val: Examples,
    folder: Path,
    work: Path,
    checkpointed: Callable[[], None],
    targets: np.ndarray | None = None,
) -> Trained:
    """Writes a model to `folder`.

    A network keeps its checkpoint and logs in `work`, calls `checkpointed` after each epoch, and resumes from a
    checkpoint that it finds there. `targets` are the glyphs, for a plan that draws them.
    """
    return _fit(plan, classes, train, val, folder, work, checkpointed, targets, None)


def refit(
    plan: Plan,
    history: History,
    classes: list[str],
    everything: Examples,
    folder: Path,
    work: Path,
    checkpointed: Callable[[], None],
    targets: np.ndarray | None = None,
) -> Trained:
    """Trains on all the data with the choices that `history` records: the epoch or strength, and the temperature."""
    nothing = Examples([], everything.labels[:0], everything.units[:0])
    return _fit(plan, classes, everything, nothing, folder, work, checkpointed, targets, history)


def _fit(
    plan: Plan,
    classes: list[str],
    train: Examples,
    val: Examples,
    folder: Path,
    work: Path,
    checkpointed: Callable[[], None],
    targets: np.ndarray | None,
    history: History | None,
) -> Trained:
    if len(np.unique(train.labels)) < 2:
        raise UserError("Training needs pictures of two classes or more in the training split. Add another class.")
    if (plan.task == "glyphs") != (targets is not None):
        raise ValueError("Targets go with the glyphs task, and with no other.")
    chosen = next((row for row in history or [] if row.get("kept")), {})
    folder.mkdir(parents=True, exist_ok=True)
    if plan.method == "frozen":
        from picmill.models.head import fit_head

        return fit_head(plan, classes, train, val, folder, chosen)
    weights.ensure_fetched(plan.network)
    start_keras()
    from picmill.models.fitting import fit_network

    work.mkdir(parents=True, exist_ok=True)
    return fit_network(plan, classes, train, val, folder, work, checkpointed, targets, chosen)
