"""Gathering values by key."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """The values of each key, in their order. Any other key gives an empty list."""
    found = defaultdict(list)
    for key, value in pairs:
        found[key].append(value)
    return found
