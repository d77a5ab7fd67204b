"""Joining pictures that are far more like each other than like the rest of the data."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from picmill.core.grouping import grouped
from picmill.dataset.copies import nearest
from picmill.dataset.copies.clusters import Pair
from picmill.dataset.copies.keypoints import TINY
from picmill.dataset.copies.looks import LOOK, UNIT, form_agreement, vectors
from picmill.store.ledger import Row

# A picture's radius is its distance to the RANKth nearest other scene, and two pictures are measured in the shorter
# of their radii. A watermark, a backdrop or a class that many scenes share shortens the radius as much as it shortens
# the distances, and so joins nothing. Counting scenes and not pictures keeps a long film from being its own measure.
RANK = 40
REACH = 0.45  # for the distance between two looks, plus that between their colours, which movement hardly changes
MIN_FORM = 0.5  # colours alone join nothing
DRAWING_SHARE = 0.2  # of the reach, since a few strokes are often alike by chance
# One frame left out leaks its whole film, while a lone picture that joins the nearest scene can start no chain.
STRAY_REACH, STRAY_FORM = 1.0, 0.3
# Many things of one kind, each unlike all else, look like a film. But a frame shares fine detail with its nearest.
KIND_SIZE, KIND_CLOSENESS = 15, 0.2
ROUNDS = 6
_NOISE = 0.002 * UNIT  # what rounding and compression leave between two looks


def find_scenes(
    looks: Mapping[str, np.ndarray],
    pictures: Mapping[str, Row],
    families: Iterable[set[str]],
    closeness: Callable[[Sequence[Pair]], list[float]],
) -> list[list[str]]:
    """The scenes of two pictures or more. `families` are known to be parts of scenes."""
    members = {key: [key] for key in looks}
    for first, *others in map(sorted, families):
        members[first] += [members.pop(key)[0] for key in others]

    def joined(heads: list[str]) -> list[list[str]]:
        """The families that these pictures head, by scene."""
        keys = [key for head in heads for key in members[head]]
        known = np.repeat(np.arange(len(heads)), [len(members[head]) for head in heads])
        numbers = _link(_stacked(looks, keys), known)[np.unique(known, return_index=True)[1]]
        return list(grouped(zip(numbers, heads, strict=True)).values())

    def is_a_kind(heads: list[str]) -> bool:
        keys = sorted(key for head in heads for key in members[head])
        if len(heads) < KIND_SIZE or 2 * len(heads) < len(keys):  # the families are evidence enough
            return False
        found = vectors(_stacked(looks, keys))
        distances = nearest.squared(found[:KIND_SIZE], found)
        np.fill_diagonal(distances, np.inf)
        pairs = [(keys[row], keys[other]) for row, other in enumerate(distances.argmin(axis=1))]
        return statistics.median(closeness(pairs)) < KIND_CLOSENESS

    # Too little is left of a tiny drawing, such as a digit, to say that another shows the same thing.
    apart = {key for key in members if pictures[key]["side"] < TINY and looks[key]["drawing"][0]}
    scenes = [[key] for key in apart]
    for scene in joined(sorted(members.keys() - apart)):
        if is_a_kind(scene):
            for part in joined(scene):  # measured against each other alone
                scenes += [[head] for head in part] if is_a_kind(part) else [part]
        else:
            scenes.append(scene)
    return [keys for scene in scenes if len(keys := [key for head in scene for key in members[head]]) > 1]


def _stacked(looks: Mapping[str, np.ndarray], keys: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(looks[key].tobytes() for key in keys), LOOK)


def _link(looks: np.ndarray, scenes: np.ndarray) -> np.ndarray:
    """A number for each picture, shared within a scene. `scenes` are the numbers that other evidence gave."""
    survey, asking = _Survey(looks), np.ones(len(looks), bool)
    for _ in range(ROUNDS):
        one, other = survey.links(scenes, asking, REACH, MIN_FORM)
        graph = coo_array((np.ones(len(one), bool), (scenes[one], scenes[other])), shape=(len(looks),) * 2)
        scenes = connected_components(graph, directed=False)[1][scenes]
        asking = np.isin(scenes, scenes[one])
    lone = np.bincount(scenes)[scenes] == 1
    one, other = survey.links(scenes, lone & survey.has_neighbour_in(~lone), STRAY_REACH, STRAY_FORM, partners=1)
    scenes[one[~lone[other]]] = scenes[other[~lone[other]]]
    return scenes


class _Survey:
    """Each picture's radii, for the whole look and for its colours, as they were when it last asked."""

    def __init__(self, looks: np.ndarray) -> None:
        self._looks = looks
        self._cells = nearest.cells(lambda rows: vectors(looks[rows]), len(looks))
        self._radii = np.zeros((2, len(looks)))
        self._nearest = np.arange(len(looks))

    def has_neighbour_in(self, chosen: np.ndarray) -> np.ndarray:
        return chosen[self._nearest]

    def links(
        self, scenes: np.ndarray, asking: np.ndarray, reach: float, form: float, partners: int = 3
    ) -> tuple[np.ndarray, np.ndarray]:
        """Pictures that ask, and pictures of their nearest other scenes that lie within reach."""
        landmarks = np.sort(np.unique(scenes, return_index=True)[1])[: 2 * RANK]
        rank, found = len(landmarks) // 2, [np.zeros((4, 0), np.int64)]
        for own, near in self._cells:
            if rank > 1 and asking[own].any():
                around = near if len(np.unique(scenes[near])) > 2 * RANK else np.union1d(near, landmarks)
                found += self._measure(scenes, own[asking[own]], around, rank, reach, partners)
        one, other, *distances = np.concatenate(found, axis=1)
        spans = (distances / (np.minimum(self._radii[:, one], self._radii[:, other]) + _NOISE)).sum(axis=0)
        drawn = self._looks["drawing"][one] & self._looks["drawing"][other]
        close = spans < reach * np.where(drawn, DRAWING_SHARE, 1)
        close[close] = form_agreement(self._looks[one[close]], self._looks[other[close]]) > form
        return one[close], other[close]

    def _measure(
        self, scenes: np.ndarray, asking: np.ndarray, around: np.ndarray, rank: int, reach: float, partners: int
    ) -> Iterator[np.ndarray]:
        """Yields rows of: a picture, one from a nearby scene, and the two distances between them."""
        around = around[np.argsort(scenes[around], kind="stable")]
        starts = np.unique(scenes[around], return_index=True)[1]
        others = {part: self._looks[part][around].astype(np.float32) for part in ("colours", "form")}
        for rows in nearest.blocks(asking):
            colours, whole = (nearest.squared(self._looks[of][rows].astype(np.float32), others[of]) for of in others)
            colours[scenes[rows, None] == scenes[around]] = np.inf
            whole += colours
            self._nearest[rows] = around[whole.argmin(axis=1)]
            for radius, distances in zip(self._radii, (whole, colours), strict=True):
                radius[rows] = np.partition(np.minimum.reduceat(distances, starts, axis=1), rank - 1)[:, rank - 1]
            for _ in range(partners):
                close = whole.min(axis=1) < reach * self._radii[0, rows]
                rows, whole, colours = rows[close], whole[close], colours[close]
                best = np.arange(len(rows)), whole.argmin(axis=1)
                yield np.stack([rows, around[best[1]], whole[best], colours[best]]).astype(np.int64)
                whole[scenes[around[best[1]], None] == scenes[around]] = np.inf
