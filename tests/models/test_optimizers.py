"""The steps that each optimizer takes, against their formulas."""

import keras
import numpy as np
import pytest

from picmill.models.networks.optimizers import optimizer_for
from picmill.models.plan import Plan

RATE, DECAY = 0.2, 0.5


def stepped(steps, **settings):
    """Each weight's first value, its gradients and its last value, by the weight's layer and name."""
    pixels = keras.Input((4, 4, 3))
    hidden = keras.layers.Conv2D(5, 2, name="hidden")(keras.layers.Conv2D(4, 2, name="first")(pixels))
    network = keras.Model(pixels, keras.layers.Dense(3, name="head")(keras.layers.Flatten()(hidden)))
    random = np.random.default_rng(0)
    before, *gradients = (
        [random.normal(size=weight.shape).astype(np.float32) for weight in network.weights] for _ in range(steps + 1)
    )
    network.set_weights(before)
    plan = Plan(task="classify", network="small-cnn", size=4, learning_rate=RATE, weight_decay=DECAY, **settings)
    optimizer = optimizer_for(plan, network, 100)
    for step in gradients:
        optimizer.apply([*map(keras.ops.convert_to_tensor, step)], network.weights)
    rows = zip(network.weights, before, zip(*gradients, strict=True), network.get_weights(), strict=True)
    return {weight.path: row for weight, *row in rows}


def test_fine_tuning_boosts_the_heads_rate_but_not_its_decay_and_decays_no_bias():
    warming = RATE / 20
    for path, (before, [gradient], after) in stepped(1, method="finetune").items():
        decayed = before * (1 - warming * DECAY * path.endswith("kernel"))
        rate = warming * (20 if path.startswith("head") else 1)
        assert after == pytest.approx(decayed - rate * np.sign(gradient), abs=rate / 100), path


def test_muon_orthogonalises_the_momentum_of_hidden_kernels_only():
    settings = {"method": "scratch", "schedule": "constant"}
    muon, adam = stepped(2, optimizer="muon", **settings), stepped(2, **settings)
    expected, gradients, after = muon.pop("hidden/kernel")
    velocity = 0
    for gradient in gradients:
        velocity = gradient + 0.9 * velocity
        left, values, right = np.linalg.svd((gradient + 0.9 * velocity).reshape(16, 5), full_matrices=False)
        values /= np.linalg.norm(values)
        for _ in range(5):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        change = 0.2 * 16**0.5 * (left * values @ right).reshape(after.shape)
        expected = expected * (1 - RATE * DECAY) - RATE * change
    assert after == pytest.approx(expected, abs=1e-4)
    assert all(np.array_equal(muon[path][2], adam[path][2]) for path in muon)
