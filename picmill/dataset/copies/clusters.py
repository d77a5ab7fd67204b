"""From pairs of copies to clusters that cannot snowball."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import TypeVar

V = TypeVar("V")
Pair = tuple[str, str]  # the smaller id first


class Verdict(Enum):
    UNLIKE = "unlike"
    COPY = "copies"
    SHOT = "shots"  # another shot of the same thing
    EITHER = "either"  # a copy, unless such pairs are the way of the data


def gather(links: Iterable[Pair], copies: Callable[[Sequence[Pair]], set[Pair]]) -> list[list[str]]:
    """Clusters in which every picture is a copy of the cluster's centre, or of a copy of it.

    A chain of slight changes, like the frames of a film, is thus cut into pieces. `links` are known copies, and
    `copies` tests further pairs.
    """
    near, clusters = neighbours(links), []
    parts = {min(part, key=lambda key: (-len(near[key]), key)): part for part in connected(near)}
    # The index names only a few partners for each picture, so the centre has not met them all.
    unmet = [ordered(centre, key) for centre, part in parts.items() for key in part - near[centre] - {centre}]
    for key, met in neighbours(copies(sorted(unmet))).items():
        near[key] |= met
    taken: set[str] = set()
    for part in parts.values():
        for centre in sorted(part, key=lambda key: (-len(near[key]), key)):
            inner = near[centre] - taken
            if centre not in taken and inner:
                members = {centre}.union(inner, *(near[key] for key in inner)) - taken
                clusters.append(sorted(members))
                taken |= members
    return clusters


def neighbours(links: Iterable[Pair]) -> dict[str, set[str]]:
    near: dict[str, set[str]] = defaultdict(set)
    for one, other in links:
        near[one].add(other)
        near[other].add(one)
    return near


def connected(near: dict[str, set[str]]) -> list[set[str]]:
    parts, unseen = [], set(near)
    while unseen:
        part = edge = {unseen.pop()}
        while edge := {other for key in edge for other in near[key] if other in unseen}:
            unseen -= edge
            part |= edge
        parts.append(part)
    return parts


def named(sets: Iterable[Iterable[str]]) -> dict[str, str]:
    """Each member with the smallest of its set."""
    return {key: members[0] for members in sorted(map(sorted, sets)) for key in members}


def of_pairs(pairs: Iterable[Pair], values: Mapping[str, V]) -> dict[str, V]:
    return {key: values[key] for key in {key for pair in pairs for key in pair}}


def ordered(one: str, other: str) -> Pair:
    return min(one, other), max(one, other)
