"""The three ways to train, behind one interface."""

from dataclasses import replace

import numpy as np

from picmill.core.errors import UserError
from picmill.models.backbones import weights
from picmill.models.examples import Assignment, History, Trained
from picmill.models.runtime.frameworks import start_keras


def train(assignment: Assignment) -> Trained:
    plan = assignment.plan
    if len(np.unique(assignment.train.labels)) < 2:
        raise UserError("Training needs pictures of two classes or more in the training split. Add another class.")
    assignment.folder.mkdir(parents=True, exist_ok=True)
    if plan.method == "frozen":
        from picmill.models.heads.linear import fit_head

        return fit_head(assignment)
    weights.ensure_fetched(plan.pinned_network)
    start_keras()
    from picmill.models.networks.fitting import fit_network

    assignment.work.mkdir(parents=True, exist_ok=True)
    return fit_network(assignment)


def refit(assignment: Assignment, history: History) -> Trained:
    """Trains with the choices that `history` records, so it needs no validation data."""
    return train(replace(assignment, chosen=next((row for row in history if row.get("kept")), {})))
