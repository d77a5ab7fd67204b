"""Signing pictures and testing pairs of them, on all cores."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from typing import TypeVar

import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from picmill.dataset.copies.align import align
from picmill.dataset.copies.clusters import Pair
from picmill.dataset.copies.compare import same_detail, same_frame
from picmill.dataset.copies.index import WHOLE_DISTANCE, candidates
from picmill.dataset.copies.keypoints import POINT, sign
from picmill.machine import cores
from picmill.store.backend import Store
from picmill.store.ledger import Blob, Spool, read_blobs

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_CHUNK = 64


def sign_all(pictures: Sequence[bytes]) -> list[bytes]:
    return _map(lambda data: sign(Image.open(io.BytesIO(data)).convert("L")).tobytes(), pictures)


class Judge:
    """Says which pairs might be copies, and which are. A verdict depends on its two pictures alone."""

    def __init__(self, store: Store, signatures: Mapping[str, Blob], pictures: Mapping[str, Blob]) -> None:
        self._store = store
        self._pictures = pictures
        self._points = {key: np.frombuffer(data, POINT) for key, data in read_blobs(store, signatures)}

    def candidates(self) -> list[Pair]:
        keys = sorted(self._points)
        return [(keys[one], keys[other]) for one, other in candidates([self._points[key] for key in keys])]

    def copies(self, pairs: Sequence[Pair]) -> set[Pair]:
        # Most pairs fail on their signatures, and their pictures are never read.
        fits = _map(lambda pair: align(self._points[pair[0]], self._points[pair[1]]), pairs)
        likely = [(pair, fit) for pair, fit in zip(pairs, fits, strict=True) if fit is not None or self._alike(pair)]
        spool = Spool(self._store, {key: self._pictures[key] for pair, _ in likely for key in pair})

        @lru_cache(maxsize=64)
        def picture(key: str) -> Image.Image:
            return Image.open(io.BytesIO(spool[key])).copy()

        def confirm(job: tuple[Pair, np.ndarray | None]) -> bool:
            pair, fit = job
            first, second = map(picture, pair)
            if fit is not None and same_detail(first.convert("L"), second.convert("L"), fit):
                return True
            return self._alike(pair) and same_frame(first, second)

        return {pair for (pair, _), same in zip(likely, _map(confirm, likely), strict=True) if same}

    def _alike(self, pair: Pair) -> bool:
        """Whether the two look the same as wholes."""
        one, other = (int(self._points[key]["code"][0]) for key in pair)
        return (one ^ other).bit_count() <= WHOLE_DISTANCE


def _map(function: Callable[[_In], _Out], values: Sequence[_In]) -> list[_Out]:
    chunks: Iterable[Sequence[_In]] = (values[start : start + _CHUNK] for start in range(0, len(values), _CHUNK))
    # The libraries' own threads would only get in the way of these.
    cv2.setNumThreads(1)
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as pool:
        return list(chain.from_iterable(pool.map(lambda chunk: [function(value) for value in chunk], chunks)))
