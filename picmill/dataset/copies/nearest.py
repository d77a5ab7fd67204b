"""Distances between likely neighbours, in blocks.

An approximate index would give other answers on other processors. Here the vectors hold integers, so every distance
is exact, and the cells depend on the order of the rows alone.
"""

from collections.abc import Callable, Iterator

import numpy as np

Vectors = Callable[[np.ndarray], np.ndarray]  # from row numbers; all the vectors at once might not fit in memory

EXHAUSTIVE = 4096  # up to this many rows, each meets all the others
_CELL = 256  # rows for each centre
_OVERLAP = 3  # cells in which a row can be found
_BLOCK = 512


def squared(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    found = these @ those.T
    found *= -2
    found += np.einsum("ij,ij->i", these, these)[:, None]
    found += np.einsum("ij,ij->i", those, those)
    return found


def cells(vectors: Vectors, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each row once, among those that share a cell, with the rows that may be their neighbours."""
    everything = np.arange(count)
    if count <= EXHAUSTIVE:
        return [(everything, everything)]
    centres = vectors(everything[::_CELL])  # rows are in the order of their hashes, so these are a fair sample
    homes = np.concatenate(
        [np.argsort(squared(vectors(rows), centres), kind="stable")[:, :_OVERLAP] for rows in blocks(everything)]
    )
    found = []
    for own, near in zip(_by_cell(homes[:, :1], len(centres)), _by_cell(homes, len(centres)), strict=True):
        # Thousands of pictures that are all alike fall in one cell, where a share of them will do.
        parts = -(-len(near) // (2 * EXHAUSTIVE))
        found += [(own[own % parts == part], near[near % parts == part]) for part in range(parts)]
    return [cell for cell in found if len(cell[0])]


def blocks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK))


def _by_cell(homes: np.ndarray, count: int) -> list[np.ndarray]:
    order = np.argsort(homes.ravel(), kind="stable")
    return np.split(order // homes.shape[1], np.cumsum(np.bincount(homes.ravel(), minlength=count))[:-1])
