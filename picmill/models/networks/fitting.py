"""Trains a network, from scratch or from pretrained weights."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from tensorboard.summary import Writer

from picmill.core import progress as display
from picmill.core.errors import RunError
from picmill.core.hashing import fingerprint, sha256
from picmill.images.arrays import Pixels, in_steady_batches
from picmill.models.card import FAMILIAR, NETWORK, REFERENCES, Card, target_of
from picmill.models.examples import Assignment, Trained, separable
from picmill.models.heads.familiar import fit_familiar, some_of_each
from picmill.models.networks import checkpoint
from picmill.models.networks.architectures import build_network, finished, for_any_size
from picmill.models.networks.augment import CHANGES, Augmented
from picmill.models.networks.checkpoint import Progress
from picmill.models.networks.feeding import Batch, Feed
from picmill.models.networks.optimizers import optimizer_for
from picmill.models.runtime import devices
from picmill.targets import calibration

log = logging.getLogger(__name__)

_FAMILIAR_PICTURES = 1_500


def fit_network(assignment: Assignment) -> Trained:
    started = time.monotonic()
    plan, classes, val, folder = assignment.plan, assignment.classes, assignment.val, assignment.folder
    with devices.spread_over(devices.all_gpus()):
        run = _Run(assignment)
        state, notes = run.train(started)
        weights = state.best_weights or run.network.get_weights()

    with devices.building():
        network = build_network(plan, len(classes), assignment.references)
        network.set_weights(weights)
        model = devices.with_features(finished(plan, network, 1.0))
    model.jit_compile = devices.compiles()

    def ask(pixels: Pixels) -> list[np.ndarray]:
        length = -(-run.feed.batch // plan.views)
        rgb = (np.repeat(batch, 3 // plan.channels, -1).astype(np.float32) for batch in pixels.in_order(length))
        return in_steady_batches(model.predict_on_batch, rgb, length)

    train, some = assignment.train, some_of_each(assignment.train.labels, _FAMILIAR_PICTURES)
    _, features = ask(Pixels([train.pictures[row] for row in some.tolist()], run.target.read))
    familiar = fit_familiar(features, train.labels[some], separable(train.units, train.labels)[some])
    outputs = np.zeros((0, len(classes)), np.float32)
    temperature, limit = assignment.chosen.get("temperature", 1.0), assignment.chosen.get("limit", 0.0)
    if len(val.labels):
        ended, features = ask(run.val)
        scores, limit = run.target.scores(ended, ended=True), familiar.limit_for(features)
        temperature = calibration.temperature(scores, val.labels, run.val_weights)
        outputs = calibration.softmax(scores / temperature)
    # The network has seen its training pictures, so new ones may lie further out than any of them.
    replace(familiar, limit=max(familiar.limit, limit)).save(folder / FAMILIAR)
    with devices.building():
        for_any_size(finished(plan, network, temperature)).save(folder / NETWORK)
    if assignment.references is not None:
        np.save(folder / REFERENCES, assignment.references)
    Card(plan=plan, classes=classes, temperature=temperature).write(folder)
    history = [
        row | ({"kept": 1.0, "temperature": temperature, "limit": limit} if row["epoch"] == state.best_epoch else {})
        for row in state.history
    ]
    return Trained(state.seconds + time.monotonic() - run.counted_until, history, outputs, notes)


class _Run:
    def __init__(self, assignment: Assignment) -> None:
        plan, classes, train, val = assignment.plan, len(assignment.classes), assignment.train, assignment.val
        self.assignment, self.plan, self.val_labels = assignment, plan, val.labels
        self.target = target = target_of(plan, assignment.references)
        self.feed = Feed(plan, train.pictures, train.labels, classes, max(1, len(devices.all_gpus())))
        self.val = Pixels(val.pictures, target.read, keep=True)
        weighted = plan.class_weights and len(val.labels)
        self.val_weights = calibration.balancing_weights(val.labels, classes) if weighted else None
        self.counted_until = 0.0

        def accuracy(labels: Any, outputs: Any) -> Any:
            return keras.metrics.categorical_accuracy(labels, target.logits(outputs))

        with devices.building(devices.fast_precision(), plan.seed):
            self.network = build_network(plan, classes, assignment.references)
            pixels, changes = keras.Input(self.network.input_shape[1:], dtype="uint8"), keras.Input((CHANGES,))
            self.trainer = keras.Model((pixels, changes), self.network(Augmented(plan.augment)(pixels, changes)))
            optimizer = optimizer_for(plan, self.network, plan.epochs * self.feed.steps)
            self.trainer.compile(optimizer, target.loss, metrics=[accuracy], jit_compile=devices.compiles())
            self.trainer.optimizer.build(self.trainer.trainable_variables)
        self.network.jit_compile = devices.compiles()
        self.variables = [*self.network.variables, *self.trainer.optimizer.variables]

    def train(self, started: float) -> tuple[Progress, list[str]]:
        given, work = self.assignment, self.assignment.work
        epochs = int(given.chosen.get("epoch", self.plan.epochs))
        data = given.classes, sha256(given.train.labels.tobytes()), len(given.val.labels)
        key = fingerprint(self.plan.model_dump(mode="json"), *data, [tuple(each.shape) for each in self.variables])
        state, notes = Progress(), []
        if saved := checkpoint.load(work, key):
            state, values = saved
            for variable, value in zip(self.variables, values, strict=True):
                variable.assign(value)
            notes.append(f"Training resumed after epoch {len(state.history)}.")
            log.info(notes[-1])
        self.counted_until = started
        deadline = started + (self.plan.time_limit or math.inf) - state.seconds
        previous = self.network.get_weights()
        logs = Writer(str(work / "logs"))
        try:
            with display.step(f"Training {self.plan.title}", epochs) as advance:
                advance(len(state.history))
                while len(state.history) < epochs:
                    if reason := self._reason_to_stop(state):
                        notes.append(f"Training stopped after epoch {len(state.history)} of {epochs}: {reason}.")
                        break
                    row = self._epoch(len(state.history) + 1, deadline)
                    values = [variable.numpy() for variable in self.variables]
                    self._record(state, row, previous)
                    previous = self.network.get_weights()
                    for name in row.keys() - {"epoch"}:
                        logs.add_scalar(name, row[name], int(row["epoch"]))
                    logs.flush()
                    checkpoint.save(work, key, state, values)
                    given.checkpointed()
                    advance(1)
        finally:
            logs.close()
        if state.best_epoch < len(state.history):
            notes.append(f"The weights are those of epoch {state.best_epoch}, which did best on validation data.")
        return state, notes

    def _reason_to_stop(self, state: Progress) -> str | None:
        if state.history and state.seconds >= (self.plan.time_limit or math.inf):
            return "it reached its time limit"
        if self.plan.patience and len(state.history) - state.best_epoch >= self.plan.patience:
            return f"validation loss had not improved for {self.plan.patience} epochs"
        return None

    def _epoch(self, number: int, deadline: float) -> dict[str, float]:
        def batches() -> Iterator[Batch]:
            for batch in self.feed.epoch(number):
                yield batch
                if time.monotonic() > deadline:
                    return

        fitted = self.trainer.fit(batches(), shuffle=False, verbose=0).history
        row = {"epoch": float(number), "loss": float(fitted["loss"][0]), "accuracy": float(fitted["accuracy"][0])}
        if not math.isfinite(row["loss"]):
            raise RunError(
                f"Training diverged in epoch {number}. Lower model.learning_rate ({self.plan.learning_rate})."
            )
        if len(self.val_labels):
            pixels = (batch.astype(np.float32) for batch in self.val.in_order(self.feed.batch))
            scores = self.target.scores(in_steady_batches(self.network.predict_on_batch, pixels, self.feed.batch)[0])
            # Calibrated first: a network grows overconfident while it is still getting more accurate.
            scores = scores / calibration.temperature(scores, self.val_labels, self.val_weights)
            row["val_loss"] = calibration.log_loss(scores, self.val_labels, self.val_weights)
            row["val_accuracy"] = float(np.mean(scores.argmax(axis=1) == self.val_labels))
        return row

    def _record(self, state: Progress, row: dict[str, float], previous: list[np.ndarray]) -> None:
        """`previous` are the weights from before the epoch that `row` describes."""
        chooses = self.plan.patience and state.history and "val_loss" in row
        if not chooses or row["val_loss"] <= state.history[state.best_epoch - 1]["val_loss"]:
            state.best_epoch, state.best_weights = int(row["epoch"]), []
        elif not state.best_weights:
            state.best_weights = previous
        state.history.append(row)
        now = time.monotonic()
        state.seconds, self.counted_until = state.seconds + now - self.counted_until, now
