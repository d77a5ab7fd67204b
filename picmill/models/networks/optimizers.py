"""Optimizers and learning-rate schedules."""

from typing import Any

import keras
from keras import ops
from keras.optimizers import schedules

from picmill.models.plan import Plan

# A new head on a pretrained network has further to go than the layers under it.
_HEAD_BOOST = 20
_WARM_UP = 0.1


def optimizer_for(plan: Plan, network: keras.Model, steps: int) -> keras.optimizers.Optimizer:
    def made(kind: Any, boost: int = 1, **settings: Any) -> keras.optimizers.Optimizer:
        # Keras multiplies the decay by the rate, and a boost is for the rate alone.
        optimizer = kind(_schedule(plan, steps, boost), weight_decay=plan.weight_decay / boost or None, **settings)
        optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
        return optimizer

    if plan.optimizer == "sgd":
        return made(keras.optimizers.SGD, momentum=0.9, nesterov=True)
    if plan.optimizer == "rmsprop":
        return made(keras.optimizers.RMSprop)
    adamw = made(keras.optimizers.Adam)  # The same as Keras' AdamW, which refuses a decay of None.
    head = {id(weight) for weight in network.get_layer("head").weights}
    boosted = plan.method == "finetune" and plan.schedule == "cosine"
    others = dict.fromkeys(head, made(keras.optimizers.Adam, _HEAD_BOOST) if boosted else adamw)
    if plan.optimizer == "muon":
        kernels = [weight for weight in network.trainable_weights if weight.name == "kernel" and id(weight) not in head]
        for kernel in kernels[1:]:
            others[id(kernel)] = made(_Muon, name="muon", momentum=0.9, adam_weight_decay=plan.weight_decay or None)
    return keras.optimizers.MultiOptimizer(lambda weight: others.get(id(weight), adamw))


def _schedule(plan: Plan, steps: int, boost: int) -> Any:
    rate = plan.learning_rate * boost
    if plan.schedule == "constant":
        return rate
    if plan.schedule == "inverse":
        return schedules.InverseTimeDecay(rate, 1, 1e-6)
    warm = max(1, min(500, round(steps * _WARM_UP)))
    return schedules.CosineDecay(rate / 20, max(1, steps - warm), warmup_target=rate, warmup_steps=warm)


class _Muon(keras.optimizers.Muon):
    """For one kernel of any rank. Keras' own gives a convolution's kernel to Adam; this flattens it to a matrix."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        (velocity,) = self.momentums
        self.assign(velocity, gradient + self.momentum * velocity)
        matrix = ops.reshape(gradient + self.momentum * velocity, (-1, variable.shape[-1]))
        change = self.lr_adjust(self.zeropower_via_newtonschulz5(matrix, self.ns_steps))
        self.assign_sub(variable, learning_rate * ops.reshape(change, variable.shape))
