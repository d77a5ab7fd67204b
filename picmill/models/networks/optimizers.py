"""Optimizers and learning-rate schedules."""

import math
from typing import Any

import keras
from keras import ops

from picmill.models.plan import Plan

# A new head on a pretrained network has further to go than the layers under it.
_HEAD_BOOST = 20
_WARM_UP = 0.1


def optimizer_for(plan: Plan, network: keras.Model, steps: int) -> keras.optimizers.Optimizer:
    rate = _schedule(plan, steps)
    if plan.optimizer == "sgd":
        made = keras.optimizers.SGD(rate, momentum=0.9, nesterov=True, weight_decay=plan.weight_decay or None)
    elif plan.optimizer == "rmsprop":
        made = keras.optimizers.RMSprop(rate, weight_decay=plan.weight_decay or None)
    else:
        made = _Adam(plan, network, rate)
    made.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    return made


def _schedule(plan: Plan, steps: int) -> Any:
    if plan.schedule == "constant":
        return plan.learning_rate
    if plan.schedule == "inverse":
        return keras.optimizers.schedules.InverseTimeDecay(plan.learning_rate, 1, 1e-6)
    warm = max(1, min(500, round(steps * _WARM_UP)))
    return keras.optimizers.schedules.CosineDecay(
        plan.learning_rate / 20, max(1, steps - warm), warmup_target=plan.learning_rate, warmup_steps=warm
    )


class _Adam(keras.optimizers.Optimizer):
    """AdamW with a faster head when fine-tuning, or Muon (Jordan and others, 2024) for the hidden kernels."""

    def __init__(self, plan: Plan, network: keras.Model, rate: Any) -> None:
        super().__init__(learning_rate=rate, weight_decay=plan.weight_decay or None, name="adam")
        head = {id(weight) for weight in network.get_layer("head").weights}
        kernels = [weight for weight in network.trainable_weights if weight.name == "kernel" and id(weight) not in head]
        self._boosted = head if plan.method == "finetune" and plan.schedule == "cosine" else set()
        self._orthogonal = {id(weight) for weight in kernels[1:]} if plan.optimizer == "muon" else set()

    def build(self, variables: list[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._boosts = [_HEAD_BOOST if id(variable) in self._boosted else 1 for variable in variables]
        self._means = [self.add_variable_from_reference(variable, "mean") for variable in variables]
        self._squares = [
            None if id(variable) in self._orthogonal else self.add_variable_from_reference(variable, "square")
            for variable in variables
        ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        gradient = ops.cast(gradient, variable.dtype)
        mean, square = self._means[index], self._squares[index]
        self.assign_add(mean, 0.1 * (gradient - mean))
        if square is None:
            change = _orthogonalised(0.1 * gradient + 0.9 * mean)
        else:
            self.assign_add(square, 0.001 * (ops.square(gradient) - square))
            step = ops.cast(self.iterations + 1, "float32")
            unbias = ops.sqrt(1 - ops.power(0.999, step)) / (1 - ops.power(0.9, step))
            change = unbias * mean / (ops.sqrt(square) + 1e-7)
        self.assign_sub(variable, change * learning_rate * self._boosts[index])


def _orthogonalised(update: Any) -> Any:
    """Evens out the update's singular values by Newton-Schulz steps, and scales it to the size of Adam's."""
    matrix = ops.reshape(update, (-1, update.shape[-1]))
    rows, columns = matrix.shape
    matrix = ops.transpose(matrix) if rows > columns else matrix
    matrix /= ops.sqrt(ops.sum(ops.square(matrix))) + 1e-12
    for _ in range(5):
        gram = ops.matmul(matrix, ops.transpose(matrix))
        matrix = 3.4445 * matrix + ops.matmul(-4.775 * gram + 2.0315 * ops.matmul(gram, gram), matrix)
    matrix = ops.transpose(matrix) if rows > columns else matrix
    return ops.reshape(matrix, update.shape) * (0.2 * math.sqrt(max(rows, columns)))
