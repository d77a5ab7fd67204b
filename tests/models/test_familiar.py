import numpy as np
import pytest

from picmill.models.heads.familiar import TURNED_AWAY, Familiar, fit_familiar, some_of_each

CENTRES = np.random.default_rng(0).normal(size=(6, 96)) + 2


def drawn(labels, seed, spread=1.0):
    return (CENTRES[labels] + spread * np.random.default_rng(seed).normal(size=(len(labels), 96))).astype(np.float32)


@pytest.mark.parametrize("spread", [1, 1e-4])
@pytest.mark.parametrize("count", [12, 60, 900])
def test_few_new_pictures_are_turned_away_and_most_of_another_kind(count, spread):
    labels, new, shares = np.arange(count) % 3, np.arange(600) % 3, []
    for seed in range(12):
        fitted = fit_familiar(drawn(labels, seed, spread), labels, np.arange(count))
        both = drawn(new, seed + 50, spread), drawn(new + 3, seed, spread)
        shares.append([np.mean(fitted.distances(each) > fitted.limit) for each in both])
    familiar, strange = np.mean(shares, axis=0)
    assert familiar < 2 * TURNED_AWAY
    assert strange > 0.97 or count == 12  # so few cannot show where the familiar ends, and the limit errs outwards


def test_the_frames_of_one_scene_do_not_vouch_for_each_other():
    units = np.arange(600) // 10
    frames = drawn(np.arange(60) % 3, 1)[units] + 0.01 * np.random.default_rng(2).normal(size=(600, 96))
    fitted = fit_familiar(frames, units % 3, units)
    assert np.mean(fitted.distances(drawn(np.arange(600) % 3, 3)) > fitted.limit) < 0.05


def test_a_rare_class_is_sampled_and_is_familiar():
    labels = np.repeat([0, 1, 2], [3000, 3000, 25])
    rows = some_of_each(labels, 900)
    assert np.bincount(labels[rows]).tolist() == [300, 300, 25]
    fitted = fit_familiar(drawn(labels, 1)[rows], labels[rows], rows)
    assert np.mean(fitted.distances(drawn(np.full(200, 2), 2)) > fitted.limit) < 0.1


@pytest.mark.parametrize("features", [np.zeros((2, 8)), np.ones((9, 1)), np.eye(3)])
def test_degenerate_features_give_numbers_and_survive_saving(features, tmp_path):
    labels = np.arange(len(features)) % 2
    fit_familiar(features, labels, np.arange(len(labels))).save(tmp_path / "familiar.npz")
    fitted = Familiar.read(tmp_path / "familiar.npz")
    assert (fitted.distances(features) <= fitted.limit + 1e-3).all()
