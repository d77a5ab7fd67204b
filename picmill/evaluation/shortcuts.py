"""Whether the class can be told from what is not the subject: a file's size, shape, format, compression or source."""

from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from urllib.parse import urlsplit

import numpy as np
from scipy.special import xlogy

from picmill.core.grouping import grouped
from picmill.core.item import Item
from picmill.core.wording import listed, percent

# A cue is named when it gets this far from guessing towards perfection, over all classes or for one against the rest,
GAIN, CLASS_GAIN = 0.3, 0.5
SHUFFLES = 1000  # and none of so many shuffles of the labels gives as much evidence.
_BEYOND_CHANCE = 100  # evidence that no shuffle reaches
_MOST_IN_CLASS = 2000
_BIN_PICTURES, _MOST_BINS = 8, 32
_FORMATS = {"tif": "tiff", "heif": "heic", "jpg": "other", "jpeg": "other"}  # a true JPEG is known by its compression


def _format(item: Item) -> str | None:
    if item.compression is None or item.compression:
        return "jpeg" if item.compression else None
    suffix = PurePosixPath(urlsplit(item.source or "").path if _host(item) else item.source or "").suffix[1:].lower()
    return _FORMATS.get(suffix, suffix if suffix.isalpha() else "other")


def _host(item: Item) -> str | None:
    source = item.source or ""
    return urlsplit(source).hostname if source.startswith(("http://", "https://")) else None


# Each gives a number, a name, or None where it does not apply.
CUES: dict[str, Callable[[Item], float | str | None]] = {
    "size": lambda item: item.width and item.height and item.width * item.height,
    "shape": lambda item: item.width and item.height and round(item.width / item.height, 2),
    "format": _format,
    "compression": lambda item: item.compression or None,
    "host": _host,
    "source": lambda item: item.origin,
}


def shortcut_caveat(items: Sequence[Item]) -> str | None:
    sample = _independent(items)
    found = [finding for name in CUES if (finding := _finding(name, sample))]
    if not found:
        return None
    return (
        f"The class can be told without looking at the subject: {'; '.join(found)}. "
        "The model may have learnt that instead, and would then do worse on pictures from elsewhere."
    )


def _independent(items: Sequence[Item]) -> list[Item]:
    """One picture from each unit, since the pictures of a unit share their cues whatever the class."""
    by_unit = {item.unit or item.id: item for item in sorted(items, key=lambda item: item.id or "")}
    by_class = grouped((item.label, item) for item in by_unit.values())
    return [item for members in by_class.values() for item in members[:_MOST_IN_CLASS]]


def _finding(cue: str, items: Sequence[Item]) -> str | None:
    known = [(value, str(item.label)) for item in items if (value := CUES[cue](item)) is not None]
    names, labels = np.unique([label for _, label in known], return_inverse=True)
    if len(names) < 2:
        return None
    bins, guessing = _bins(np.array([value for value, _ in known])), 1 / len(names)
    rule = _Rule(bins, labels)
    best = int(np.argmax(rule.evidence * (rule.recalls - rule.false_rates >= CLASS_GAIN)))
    if (accuracy := rule.balanced_accuracy()) - guessing >= GAIN * (1 - guessing):
        among = f" among {listed(names.tolist())}" if len(names) < len({item.label for item in items}) else ""
        finding = f"{cue} alone gets {percent(accuracy)} right{among}, where guessing gets {percent(guessing)}"
        evidence = rule.evidence.max()
    elif rule.recalls[best] - rule.false_rates[best] >= CLASS_GAIN:
        share, rest = percent(rule.recalls[best]), percent(rule.false_rates[best])
        finding = f"{cue} alone picks out {share} of {names[best]} and {rest} of the rest"
        evidence = rule.evidence[best]
    else:
        return None
    chance = np.random.default_rng(0)
    shuffled = (_Rule(bins, chance.permutation(labels)).evidence.max() for _ in range(SHUFFLES))
    return finding if evidence > _BEYOND_CHANCE or all(each < evidence for each in shuffled) else None


class _Rule:
    """Judges each picture by how common its bin is in each class, going by all the other pictures."""

    def __init__(self, bins: np.ndarray, labels: np.ndarray) -> None:
        sizes = np.bincount(labels)
        rest, shape = len(labels) - sizes, (bins.max() + 1, len(sizes))
        counts = np.bincount(bins * len(sizes) + labels, minlength=shape[0] * shape[1]).reshape(shape)
        others = counts.sum(axis=1, keepdims=True) - counts
        self._rates, self._own = counts / sizes, (counts - 1) / np.maximum(sizes - 1, 1)
        # Each class against the rest.
        hits = (counts * (self._own > others / rest)).sum(axis=0)
        alarms = (others * (self._rates > (others - 1) / np.maximum(rest - 1, 1))).sum(axis=0)
        self.recalls, self.false_rates = hits / sizes, alarms / rest
        gain = _entropy(hits + alarms, len(labels)) - _entropy(hits, sizes) - _entropy(alarms, rest)
        self.evidence = 2 * gain * (self.recalls > self.false_rates)  # the statistic of a G-test

    def balanced_accuracy(self) -> float:
        second, first = np.sort(self._rates, axis=1)[:, -2:].T[..., None]
        right = self._own > np.where(self._rates == first, second, first)
        return float((self._rates * right).sum(axis=0).mean())


def _entropy(part: np.ndarray, whole: np.ndarray | int) -> np.ndarray:
    return -xlogy(part, part / whole) - xlogy(whole - part, 1 - part / whole)


def _bins(values: np.ndarray) -> np.ndarray:
    """A name is a bin of its own, and so is a common number. Other numbers share one with their neighbours."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    if values.dtype.kind == "U":
        return index
    number = int(np.clip(len(values) // _BIN_PICTURES, 2, _MOST_BINS))
    common = counts >= min(_BIN_PICTURES, len(values) / 4)
    ranges = (np.cumsum(counts) - counts / 2) * number // len(values)
    return np.where(common, number + np.cumsum(common), ranges).astype(int)[index]
