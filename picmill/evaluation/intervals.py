"""95% intervals for outcomes that come in units: the photos of one person tend to be all right or all wrong."""

import numpy as np
from scipy.special import betaincinv, stdtrit

Interval = tuple[float, float]

_TAIL = 0.025
# The weight of an imagined all-right unit and an all-wrong one. With few units or few mistakes the data cannot show
# how much a unit's pictures agree, and these two make the answer "completely" until it can.
_PRIOR_UNITS = 0.5
_FEW_UNITS = 5


def accuracy_interval(right: np.ndarray, units: np.ndarray) -> Interval:
    """A beta interval on the effective number of observations, which lies between the units and the pictures."""
    hits, sizes = _by_unit(right, units)
    accuracy = float(hits.sum() / sizes.sum())
    return _beta(accuracy, _effective_size(hits, sizes, accuracy))


def balanced_interval(right: np.ndarray, units: np.ndarray, truth: np.ndarray) -> Interval:
    """For the mean of the classes' recalls, from their own intervals, by Zou and Donner's recovery of variances.

    Classes with few units say too little of their variance, and are taken together.
    """
    parts, few = [], []  # each part is some classes, their mean recall and its interval
    for rows in (truth == label for label in np.unique(truth)):
        recall, count = right[rows].mean(), len(np.unique(units[rows]))
        if count < _FEW_UNITS:
            few.append((recall, 1 / count))
        else:
            parts.append((1, recall, *accuracy_interval(right[rows], units[rows])))
    if few:
        recall, spread = np.mean(few, axis=0)
        parts.append((len(few), recall, *_beta(recall, len(few) / spread)))
    classes, recalls, lows, highs = np.array(parts).T
    weights = classes / classes.sum()
    mean = weights @ recalls
    # Lopsided intervals would add up to a lopsided one, though a mean of many is symmetric.
    even = np.linalg.norm(weights * (highs - lows) / 2) * (1 - weights @ weights)
    below, above = (max(even, np.linalg.norm(weights * (ends - recalls))) for ends in (lows, highs))
    return float(max(0, mean - below)), float(min(1, mean + above))


def _beta(accuracy: float, observations: float) -> Interval:
    wins, losses = accuracy * observations, (1 - accuracy) * observations
    # Jeffreys' interval, except next to a perfect score, where it covers too rarely and Clopper-Pearson's takes over.
    extra = max(0.5, 1 - min(wins, losses) / 4)
    low = betaincinv(wins + 1 - extra, losses + extra, _TAIL) if wins else 0.0
    high = betaincinv(wins + extra, losses + 1 - extra, 1 - _TAIL) if losses else 1.0
    return float(low), float(high)


def paired_interval(gains: np.ndarray, units: np.ndarray, tail: float = _TAIL) -> Interval:
    """For the mean of `gains`: 1 where only one model is right, -1 where only the other is, else 0.

    Bonett and Price's adjusted interval, by unit. An imagined unit won by each model keeps it from closing to a point.
    """
    totals, sizes = _by_unit(gains, units)
    difference, typical = totals.sum() / sizes.sum(), _typical_size(sizes)
    totals, sizes = np.append(totals, [typical, -typical]), np.append(sizes, [typical, typical])
    centre = totals.sum() / sizes.sum()
    reach = stdtrit(len(sizes) - 1, 1 - tail) * np.linalg.norm(totals - centre * sizes) / sizes.sum()
    return float(np.clip(centre - reach, -1, difference)), float(np.clip(centre + reach, difference, 1))


def _by_unit(values: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, index, sizes = np.unique(units, return_inverse=True, return_counts=True)
    return np.bincount(index, weights=values), sizes.astype(np.float64)


def _typical_size(sizes: np.ndarray) -> float:
    """The size of the unit that the average picture is in."""
    return float(sizes @ sizes / sizes.sum())


def _effective_size(hits: np.ndarray, sizes: np.ndarray, accuracy: float) -> float:
    """The pictures divided by the design effect, as in Korn and Graubard's interval for surveys."""
    pictures, typical = float(sizes.sum()), _typical_size(sizes)
    if len(sizes) == 1:
        return 1.0
    # A unit pulls the mean towards itself, which hides part of its residual; the divisor puts that back.
    between = ((hits - accuracy * sizes) ** 2 / (1 - sizes / pictures)).sum()
    imagined = _PRIOR_UNITS * typical * (accuracy**2 + (1 - accuracy) ** 2)
    effect = (between + imagined * typical) / (pictures * accuracy * (1 - accuracy) + imagined)
    # The effect is itself estimated, from as many observations as there are units of the typical size.
    doubt = (stdtrit(max(pictures / typical - 1, 1), _TAIL) / stdtrit(pictures - 1, _TAIL)) ** 2
    return pictures / float(np.clip(effect * doubt, 1, typical))
