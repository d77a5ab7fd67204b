"""Which pairs of pictures are worth testing, from a nearest-neighbour search among their codes."""

from collections.abc import Sequence
from functools import partial

import faiss
import numpy as np

from picmill.core.hashing import fraction
from picmill.core.workers import on_threads
from picmill.dataset.copies.keypoints import TURN

TABLES = 14
KEY_BITS = 20  # codes meet if they agree on all of a table's key bits,
STEADY_BITS = 36  # which are drawn from these
MAX_DISTANCE = 13
WHOLE_DISTANCE = 5
NEIGHBOURS = 3  # for each code
BUCKET = 64  # codes held under one key: a watermark or a common shape must not make the search quadratic
PARTNERS = 6  # for each picture
_CHUNK = 1 << 15
_NONE = np.iinfo(np.int64).max


def candidates(signatures: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Pairs of places in `signatures`, the lower first. Ties go to the lower place."""
    wholes = _nearest(np.array([points["code"][0] for points in signatures]), WHOLE_DISTANCE)
    one, other = np.concatenate([wholes, _by_parts(signatures)], axis=1)
    return sorted(set(zip(np.minimum(one, other).tolist(), np.maximum(one, other).tolist(), strict=True)))


def _by_parts(signatures: Sequence[np.ndarray]) -> np.ndarray:
    """Each picture with those in which most of its blobs have a neighbour, all turned and mirrored alike."""
    count = len(signatures)
    points = np.frombuffer(b"".join(each[1:].tobytes() for each in signatures), signatures[0].dtype)
    owner = np.repeat(np.arange(count, dtype=np.int32), [len(each) - 1 for each in signatures])
    one, other = _nearest(np.ascontiguousarray(points["code"]), MAX_DISTANCE)
    mirrored = points["mirrored"][one] != points["mirrored"][other]
    angle = points["angle"][other] - np.where(mirrored, -points["angle"][one], points["angle"][one])
    pose = (angle + TURN // 16) // (TURN // 8) + mirrored * np.uint8(8)  # eighths of a turn, centred on the common ones
    one, other = owner[one], owner[other]
    ballots = ((one.astype(np.int64) * count + other) * 16 + pose)[one != other]
    ballots.sort()
    # Nearly all are lone votes of chance, which are not worth the memory to count.
    poses, votes = np.unique(ballots[1:][ballots[1:] == ballots[:-1]], return_counts=True)
    pairs = poses // 16
    one, other = np.divmod(pairs[np.lexsort((-votes, pairs // count))], count)
    return np.stack([one, other])[:, _rank(one) < PARTNERS]


def _nearest(codes: np.ndarray, limit: int) -> np.ndarray:
    """Rows of places in `codes`: a code, and one of its neighbours."""
    best = np.full((len(codes), NEIGHBOURS), _NONE)  # distance << 32 | place
    for table in range(TABLES):
        keyed = _key_first(codes, table)
        filed = (keyed & (1 << KEY_BITS) - 1) << 32
        filed |= np.arange(len(codes), dtype=np.uint32)
        filed.sort()
        # Buckets are independent, so a few at a time make an index that fits the processor's cache.
        parts = np.split(filed, np.searchsorted(filed, filed[_CHUNK::_CHUNK] >> 32 << 32))
        list(on_threads(partial(_search, keyed, limit, best), parts))
    found = best != _NONE
    return np.stack([np.repeat(np.arange(len(codes), dtype=np.int32), found.sum(axis=1)), best[found].astype(np.int32)])


def _search(keyed: np.ndarray, limit: int, best: np.ndarray, filed: np.ndarray) -> None:
    """Merge into `best` the neighbours within whole buckets, given as sorted values of key << 32 | place."""
    faiss.omp_set_num_threads(1)  # for this thread; the others have buckets of their own
    rank = _rank(filed >> 32)
    shared = (rank > 0) | (np.roll(rank, -1) > 0)
    places, held = (filed[shared] & 0xFFFFFFFF).astype(np.int64), rank[shared] < BUCKET
    rows = keyed[places].view(np.uint8).reshape(-1, 8)
    index = faiss.IndexBinaryHash(64, KEY_BITS)
    index.add_with_ids(rows[held], places[held])
    distance, found = index.search(rows, NEIGHBOURS + 1)
    near = (distance <= limit) & (found >= 0) & (found != places[:, None])
    lucky = near.any(axis=1)
    new = np.where(near[lucky], distance[lucky].astype(np.int64) << 32 | found[lucky], _NONE)
    merged = np.sort(np.concatenate([best[places[lucky]], new], axis=1))
    merged[:, 1:][merged[:, 1:] == merged[:, :-1]] = _NONE
    best[places[lucky]] = np.sort(merged)[:, :NEIGHBOURS]


def _key_first(codes: np.ndarray, table: int) -> np.ndarray:
    """The codes with their bits reordered, since faiss files a code under its first bits."""
    order = [*sorted(range(STEADY_BITS), key=lambda bit: fraction(table, bit)), *range(STEADY_BITS, 64)]
    weights = (np.uint64(1) << np.argsort(order).astype(np.uint64)).reshape(8, 8)
    moved = weights @ (np.arange(256, dtype=np.uint64) >> np.arange(8, dtype=np.uint64)[:, None] & 1)
    keyed = np.zeros_like(codes)
    for lookup, byte in zip(moved, codes.view(np.uint8).reshape(-1, 8).T, strict=True):
        keyed |= lookup[byte]
    return keyed


def _rank(values: np.ndarray) -> np.ndarray:
    """For each of the sorted values, how many equal ones come before it."""
    place = np.arange(len(values))
    return place - np.maximum.accumulate(np.where(values != np.roll(values, 1), place, 0))
