"""Telling copies from different pictures that are much alike: forms, charts, shots from one camera.

The test for edited copies forgives a caption, and so it forgives a form's entries too. Only the company that a pair
keeps can tell the two apart.
"""

import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from picmill.core.workers import in_chunks
from picmill.dataset.copies import chunks, nearest
from picmill.dataset.copies.clusters import Pair, Verdict, connected, named, neighbours, of_pairs, ordered
from picmill.dataset.copies.compare import Gap
from picmill.dataset.copies.looks import distances
from picmill.images.prepare import coarseness
from picmill.store.ledger import Row

RETAKE_DISTANCE = 0.25  # between looks
RETAKE_AREA, RETAKE_SHAPE = 1.25, 1.1  # the larger over the smaller
# Copies are alike in ones and twos, each in a file of its own kind. A scene is one of look-alikes when it has
CROWD_RETAKES = 8  # this many retakes,
CROWD_SIZE = 100  # or this many members,
CROWD_SHARE, CROWD_FEWEST = 0.1, 20  # or this share of the data, and no fewer members than this.
FILMED_SHARE = 0.3  # where this much of the data is in scenes, any retake is another shot
RESIZED_GAP = 40  # the most by which resizing and compression change a patch
RESAVED_GAP = Gap(mean=0.2, largest=10)  # and saving again at the same size and quality
_RIVALS = 4
_STANDS_OUT = 4  # how many times nearer than its rivals a match must be, where they might pass for it


def retakes(pairs: Sequence[Pair], pictures: Mapping[str, Row], looks: Mapping[str, np.ndarray]) -> set[Pair]:
    """The pairs that one camera or program could have made: the same encoding, and about the same size and look."""
    pairs = [pair for pair in pairs if _alike_files(pictures[pair[0]], pictures[pair[1]])]
    return {pair for pair in pairs if distances(looks[pair[0]], looks[pair[1]])[0] < RETAKE_DISTANCE}


def sift(
    scenes: Sequence[list[str]],
    alike: Mapping[Pair, Verdict],
    pictures: Mapping[str, Row],
    looks: Mapping[str, np.ndarray],
) -> tuple[list[list[str]], set[str]]:
    """The scenes of look-alikes, and those of their pictures for which the test for edited copies means nothing."""
    edited = [pair for pair, verdict in alike.items() if verdict is not Verdict.SHOT]
    retaken = {key for pair, verdict in alike.items() if verdict is not Verdict.COPY for key in pair}
    large = min(CROWD_SIZE, max(CROWD_FEWEST, CROWD_SHARE * len(pictures)))

    def is_crowd(members: Collection[str]) -> bool:
        again = retaken.intersection(members)
        return len(members) >= large or len(again) >= CROWD_RETAKES or any(looks[key]["drawing"][0] for key in again)

    photos = named(connected(neighbours(edited)))
    shots = sum(len(scene) for scene in scenes if len({photos.get(key, key) for key in scene}) > 1)
    filmed = shots >= max(CROWD_FEWEST, FILMED_SHARE * len(pictures))
    crowds = [sorted(scene) for scene in scenes if is_crowd(scene) or (filmed and retaken.intersection(scene))]
    siblings = {key for pair in alike if _alike_files(pictures[pair[0]], pictures[pair[1]]) for key in pair}
    lookalike = siblings & set().union(*filter(is_crowd, crowds)) | (retaken if filmed else set())
    return crowds, lookalike.union(*filter(is_crowd, connected(neighbours(alike))))


def true_copies(scenes: Sequence[list[str]], pictures: Mapping[str, Row], data: Mapping[str, bytes]) -> set[Pair]:
    """Among look-alikes, a copy differs nowhere from its original but by size and compression."""
    rivals = {key: found for scene in scenes for key, found in _rivals(scene, pictures, data)}
    asked = [(key, other) for key, others in rivals.items() for other in others]
    found = in_chunks(chunks.gaps_of_all, asked, 96, lambda part: (part, of_pairs(part, data)))
    gaps = dict(zip(asked, found, strict=True))
    originals = {key: _original(key, {other: gaps[key, other] for other in rivals[key]}, pictures) for key in rivals}
    return {ordered(key, original) for key, original in originals.items() if original}


def _original(key: str, gaps: Mapping[str, Gap], pictures: Mapping[str, Row]) -> str | None:
    """One at most, and a better one, so that a blurred thumbnail cannot join all the pictures that it might be of."""
    quality = {each: pictures[each]["quality"] for each in (key, *gaps)}  # equal for one size and one encoding
    passing = [other for other, gap in gaps.items() if gap.largest <= RESIZED_GAP]
    better = [other for other in passing if (quality[other], key) > (quality[key], other)]
    if not better:
        return None
    best = min(better, key=lambda other: (gaps[other].mean, other))
    if quality[best] == quality[key]:
        resaved = gaps[best].mean <= RESAVED_GAP.mean and gaps[best].largest <= RESAVED_GAP.largest
        if not (resaved and coarseness(quality[key])):  # without JPEG's losses, any difference is real
            return None
    # Shots that differ only by noise pass too. They show themselves by being several of one kind.
    doubtful = len({quality[each] for each in (key, *passing)}) <= len(passing)
    rest = [gap.mean for other, gap in gaps.items() if other != best]
    return None if doubtful and rest and _STANDS_OUT * gaps[best].mean >= statistics.median(rest) else best


def _rivals(
    scene: list[str], pictures: Mapping[str, Row], data: Mapping[str, bytes]
) -> Iterator[tuple[str, list[str]]]:
    """Each member that may be a copy, with the nearest pixel for pixel among its equals and among its betters."""
    small = np.array(in_chunks(chunks.reduce_all, scene, 128, lambda part: ([data[key] for key in part],)))
    quality = np.array([pictures[key]["quality"] for key in scene])
    # Files that were resized alike resemble each other more than their originals, which are sought here too.
    usual = quality == statistics.mode(quality.tolist())

    def vectors(rows: np.ndarray) -> np.ndarray:
        return small[rows].astype(np.float64)

    for own, near in nearest.cells(vectors, len(scene)):
        others, count = vectors(near), min(_RIVALS, len(near))
        for rows in nearest.blocks(own):
            # A row's number breaks ties, which each processor would break in its own way.
            ranked = nearest.squared(vectors(rows), others) * len(scene) + near
            lead = quality[near] - quality[rows, None]
            chosen = np.zeros(ranked.shape, bool)
            for among in (lead > 0, (lead > 0) & usual[near], (lead == 0) & (near != rows[:, None])):
                last = np.partition(np.where(among, ranked, np.inf), count - 1)[:, count - 1, None]
                chosen |= among & (ranked <= last)
            for row, found in zip(rows, (near[line] for line in chosen), strict=True):
                if (np.abs(vectors(found) - small[row]).max(axis=1) <= RESIZED_GAP).any():
                    yield scene[row], [scene[other] for other in found]


def _alike_files(one: Row, other: Row) -> bool:
    small, large = sorted(row["quality"] for row in (one, other))
    narrow, wide = sorted(row["width"] / row["height"] for row in (one, other))
    return large <= RETAKE_AREA * small and wide <= RETAKE_SHAPE * narrow and coarseness(small) == coarseness(large)
