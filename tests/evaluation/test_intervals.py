"""Seeded simulations. `pytest -s` prints the rates that docs/scores.md quotes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from picmill.evaluation.intervals import accuracy_interval, balanced_interval, paired_interval
from picmill.evaluation.scores import score
from tests.evaluation.made import answering

RUNS = 1000


def people(random, count):
    """Each picture's unit, for people with 1 to 15 photos."""
    return np.repeat(np.arange(count), random.integers(1, 16, count))


def outcomes(random, units, accuracy, correlation):
    spread = 1 / correlation - 1
    return random.random(len(units)) < random.beta(accuracy * spread, (1 - accuracy) * spread, units[-1] + 1)[units]


@pytest.mark.parametrize("count", [5, 30, 100])
@pytest.mark.parametrize(("accuracy", "correlation"), [(0.2, 0.9), (0.7, 0.01), (0.7, 0.5), (0.97, 0.3), (0.97, 0.9)])
def test_intervals_cover_the_truth(count, accuracy, correlation):
    random, covered = np.random.default_rng(count), 0
    for _ in range(RUNS):
        units = people(random, count)
        low, high = accuracy_interval(outcomes(random, units, accuracy, correlation), units)
        covered += low <= accuracy <= high
    print(f"coverage, {count} people, accuracy {accuracy}, correlation {correlation}: {covered / RUNS:.1%}")
    assert covered / RUNS >= 0.93
    if count >= 30 and accuracy < 0.9:  # with fewer people or mistakes, the data cannot justify a tight interval
        assert covered / RUNS <= 0.985


def test_a_perfect_score_counts_people_not_photos():
    assert accuracy_interval(np.ones(80, bool), np.arange(80) // 8) == pytest.approx((0.025 ** (1 / 10), 1))


@given(st.lists(st.tuples(st.integers(-1, 1), st.integers(0, 6)), min_size=1, max_size=40))
def test_an_interval_holds_its_estimate_and_is_never_a_point(rows):
    gains, units = np.array(rows).T
    low, high = accuracy_interval(gains > 0, units)
    assert 0 <= low <= (gains > 0).mean() <= high <= 1 and low < high
    low, high = paired_interval(gains, units)
    assert -1 <= low <= gains.mean() <= high <= 1 and low < high


@pytest.mark.parametrize("count", [5, 30, 100])
def test_paired_intervals_cover_the_true_difference(count):
    random, covered = np.random.default_rng(count), 0
    for _ in range(RUNS):
        units = people(random, count)
        gains = outcomes(random, units, 0.8, 0.6).astype(int) - outcomes(random, units, 0.7, 0.6)
        low, high = paired_interval(gains, units)
        covered += low <= 0.1 <= high
    print(f"paired coverage, {count} people: {covered / RUNS:.1%}")
    assert covered / RUNS >= 0.93


def share_above_baseline(count, classes, signal, runs):
    """A model gives most photos of a person one answer: the right one for a share `signal` of people, else any."""
    random, names, above = np.random.default_rng(count), np.array(list("abcdefghij"[:classes])), 0
    for _ in range(runs):
        units, truth = people(random, count), np.arange(count) % classes  # even classes make the baseline lowest
        usual = np.where(random.random(count) < signal, truth, random.integers(classes, size=count))
        guesses = np.where(random.random(len(units)) < 0.9, usual[units], random.integers(classes, size=len(units)))
        predictions = answering(names[truth[units]].tolist(), names[guesses].tolist(), units, names.tolist())
        above += score(predictions).verdict == "above_baseline"
    print(f"above baseline, {count} people, {classes} classes, signal {signal}: {above / runs:.1%}")
    return above / runs


@pytest.mark.parametrize(("count", "classes"), [(4, 2), (10, 2), (30, 2), (30, 10)])
def test_no_signal_is_rarely_above_baseline(count, classes):
    assert share_above_baseline(count, classes, signal=0, runs=300) <= 0.05


def test_real_signal_is_above_baseline():
    assert share_above_baseline(30, 10, signal=0.6, runs=100) >= 0.95


@pytest.mark.parametrize("sizes", [(160, 2), (300, 30, 8), (40, 20, 10, 5, 3, 1), (2, 1) * 30, (12, 5) * 15])
def test_the_balanced_interval_covers_the_truth_and_seldom_credits_a_guess(sizes):
    chance, truth = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    units, covered, credited = np.arange(len(truth)), [], []
    for _ in range(300):
        recalls = chance.beta(*chance.choice([(1, 1), (9, 1), (30, 30)]), len(sizes))
        low, high = balanced_interval(chance.random(len(truth)) < recalls[truth], units, truth)
        covered.append(low <= recalls.mean() <= high)
        guesses = chance.choice(len(sizes), len(truth), p=chance.dirichlet(np.array(sizes) / max(sizes) * 3 + 0.1))
        credited.append(balanced_interval(guesses == truth, units, truth)[0] > 1 / len(sizes))
    print(f"classes of {sizes[:6]}: covered {np.mean(covered):.1%}, guess credited {np.mean(credited):.1%}")
    assert np.mean(covered) >= 0.93
    assert np.mean(credited) <= 0.05
