"""Batches for a network in training."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import psutil

from picmill.core.workers import on_threads
from picmill.images.arrays import runs, square, stacked
from picmill.models.heads.calibration import balancing_weights
from picmill.models.networks.augment import blend_labels, draw_changes
from picmill.models.plan import LIGHT_AUGMENT, Plan
from picmill.targets import glyphs

_SHARE_OF_FREE_MEMORY = 0.25

Batch = tuple[tuple[np.ndarray, np.ndarray], np.ndarray, np.ndarray]


class Pixels:
    """Pictures as a network takes them. Decoded once if they fit in memory, and otherwise each time."""

    def __init__(self, plan: Plan, pictures: Sequence[bytes]) -> None:
        self._pictures = pictures
        if plan.task == "glyphs":
            self._read = partial(glyphs.normalised, size=plan.size)
        else:
            self._read = partial(square, size=plan.size, channels=plan.channels)
        shape = (len(pictures), plan.size, plan.size, plan.channels)
        fits = np.prod(shape) <= _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available
        self._kept = np.empty(shape, np.uint8) if fits else None
        self._decoded = np.zeros(len(pictures), bool)
        # Small pictures decode in less time than threads take to hand over the interpreter.
        self._threads = 1 if plan.size <= 64 else None

    def __len__(self) -> int:
        return len(self._pictures)

    def take(self, rows: np.ndarray) -> np.ndarray:
        if self._kept is None:
            return stacked(self._pictures, self._read, rows.tolist())
        new = rows[~self._decoded[rows]]
        if len(new):
            self._kept[new] = stacked(self._pictures, self._read, new.tolist())
            self._decoded[new] = True
        return self._kept[rows]

    def batches(self, rows: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        return on_threads(self.take, rows, self._threads)

    def in_order(self, length: int) -> Iterator[np.ndarray]:
        return self.batches([np.array(run) for run in runs(len(self), length)])


class Feed:
    """Shuffled batches of one size, which depend only on the seed and the epoch."""

    def __init__(self, plan: Plan, pictures: Sequence[bytes], labels: np.ndarray, classes: int, devices: int) -> None:
        self._plan, self._labels = plan, labels
        self._pixels = Pixels(plan, pictures)
        self._wanted = np.eye(classes, dtype=np.float32) * (1 - plan.label_smoothing) + plan.label_smoothing / classes
        self._weights = balancing_weights(labels, classes) if plan.class_weights else np.ones(len(labels), np.float32)
        self.batch = -(-min(plan.batch, len(labels)) // devices) * devices
        self.steps = -(-len(labels) // self.batch)

    def epoch(self, number: int) -> Iterator[Batch]:
        random = np.random.default_rng([self._plan.seed, number])
        order = np.resize(random.permutation(len(self._labels)), (self.steps, self.batch))
        calm = number > self._plan.epochs - self._plan.calm_epochs
        augment = LIGHT_AUGMENT if calm else self._plan.augment
        changes = draw_changes(augment, order.size, random).reshape(self.steps, self.batch, -1)
        for rows, changed, pixels in zip(order, changes, self._pixels.batches(list(order)), strict=True):
            yield (pixels, changed), blend_labels(self._wanted[self._labels[rows]], changed), self._weights[rows]
