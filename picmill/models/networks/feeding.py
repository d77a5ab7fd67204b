"""Batches for a network in training."""

from collections.abc import Iterator, Sequence

import numpy as np

from picmill.images.arrays import Pixels
from picmill.models.card import target_of
from picmill.models.networks.augment import blend_labels, draw_changes
from picmill.models.plan import LIGHT_AUGMENT, Plan
from picmill.targets.calibration import balancing_weights

Batch = tuple[tuple[np.ndarray, np.ndarray], np.ndarray, np.ndarray]


class Feed:
    """Shuffled batches of one size, which depend only on the seed and the epoch."""

    def __init__(self, plan: Plan, pictures: Sequence[bytes], labels: np.ndarray, classes: int, devices: int) -> None:
        self._plan, self._labels = plan, labels
        self._pixels = Pixels(pictures, target_of(plan).read, keep=True)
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
