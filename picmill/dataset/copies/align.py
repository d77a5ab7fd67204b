"""Where one picture would lie in another, going by their signatures."""

import numpy as np

from picmill.dataset.copies.keypoints import COS, SIN, TURN

MAX_DISTANCE = 18  # bits in which two codes of one blob may differ
GUIDED_DISTANCE = 23
MIN_MATCHES = 4
MAX_STRETCH = 2.1
_GUESSES = 16


def align(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """The 2 x 3 affine map from the first's positions to the second's that most of their blobs agree on, if any.

    One matched blob gives a place, a scale, an angle and a handedness, so the likeliest matches are each tried as
    the whole answer, and nothing is left to chance.
    """
    if min(len(first), len(second)) <= MIN_MATCHES:
        return None
    first, second = first[1:], second[1:]
    distances = np.bitwise_count(first["code"][:, None] ^ second["code"])
    nearest, distance = distances.argmin(axis=1), distances.min(axis=1)
    mutual = np.flatnonzero((distance <= MAX_DISTANCE) & (distance == distances.min(axis=0)[nearest]))
    if len(mutual) < MIN_MATCHES:
        return None
    mutual = mutual[np.argsort(distance[mutual], kind="stable")]
    one, other = first[mutual], second[nearest[mutual]]
    source, target = _places(one), _places(other)

    hand = np.where(one["mirrored"] == other["mirrored"], 1, -1)
    angle = (other["angle"] - hand * one["angle"]) % TURN
    scale = other["radius"] / one["radius"]
    guess = np.s_[:_GUESSES, None]
    (x, y), (u, v) = (places[:, None] - places[:, :_GUESSES, None] for places in (source, target))
    cos, sin, y = (scale * COS[angle] / 1024)[guess], (scale * SIN[angle] / 1024)[guess], y * hand[guess]
    miss = (cos * x - sin * y - u) ** 2 + (sin * x + cos * y - v) ** 2
    agree = (
        (miss < 0.12 * (u * u + v * v) + 64**2)
        & (hand == hand[guess])
        & ((angle - angle[guess] + 24) % TURN <= 48)
        & (np.abs(scale / scale[guess] - 1) < 0.35)
    )
    chosen = agree[agree.sum(axis=1).argmax()]

    fit = _fit(source[:, chosen], target[:, chosen], np.ones(chosen.sum()))

    # Once it is known roughly where to look, a weaker likeness is enough for a match.
    these, those = np.nonzero(distances <= GUIDED_DISTANCE)
    source, target = _places(first[these]), _places(second[those])
    radius = second["radius"][those].astype(np.float64)
    weight = np.ceil(16 * radius.min() / radius)  # a small blob is placed more exactly than a large one
    for tolerance in (0.25, 0.15, 0.1, 0.06):
        if fit is None:
            return None
        error = fit[:, :1] * source[0] + fit[:, 1:2] * source[1] + fit[:, 2:] - target
        chosen = (error * error).sum(axis=0) < (tolerance * radius) ** 2
        fit = _fit(source[:, chosen], target[:, chosen], weight[chosen])
    if fit is None or (fit[:, :2] ** 2).sum() >= (MAX_STRETCH + 1 / MAX_STRETCH) * area_ratio(fit):
        return None
    return fit


def area_ratio(fit: np.ndarray) -> float:
    return abs(float(fit[0, 0] * fit[1, 1] - fit[0, 1] * fit[1, 0]))


def _places(points: np.ndarray) -> np.ndarray:
    return np.array([points["x"], points["y"]], np.float64)


def _fit(source: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
    """Weighted least squares, written out because LAPACK's last digits depend on the processor."""
    if len(weight) < MIN_MATCHES:
        return None
    terms = np.concatenate([source, np.ones((1, len(weight))), target])
    (xx, xy, x, *xt), (_, yy, y, *yt), (_, _, n, *t) = ((terms[:3] * weight) @ terms.T).tolist()  # sums of integers
    xx, xy, yy = xx - x * x / n, xy - x * y / n, yy - y * y / n
    determinant = xx * yy - xy * xy
    if determinant <= 1e-3 * (xx + yy) ** 2 + 1:  # the blobs lie on a line
        return None
    rows = []
    for with_x, with_y, total in zip(xt, yt, t, strict=True):
        with_x, with_y = with_x - x * total / n, with_y - y * total / n
        a, b = (yy * with_x - xy * with_y) / determinant, (xx * with_y - xy * with_x) / determinant
        rows.append([a, b, (total - a * x - b * y) / n])
    return np.array(rows)
