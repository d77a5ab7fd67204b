"""Testing pairs of pictures, on all cores."""

from collections.abc import Mapping, Sequence

import numpy as np

from picmill.core.workers import in_chunks
from picmill.dataset.copies import chunks
from picmill.dataset.copies.clusters import Pair, Verdict, connected, neighbours, of_pairs
from picmill.dataset.copies.index import WHOLE_DISTANCE, candidates
from picmill.dataset.copies.keypoints import POINT
from picmill.dataset.copies.lookalikes import retakes
from picmill.dataset.copies.looks import LOOK
from picmill.store.backend import Store
from picmill.store.ledger import Blob, Row, Spool, read_blobs


class Judge:
    """Says which pairs might be copies, and which are. A verdict depends on its two pictures alone."""

    def __init__(self, store: Store, signatures: Mapping[str, Blob], pictures: Mapping[str, Row]) -> None:
        self._store = store
        self._pictures, self._blobs = pictures, {key: row["blob"] for key, row in pictures.items()}
        signed = dict(read_blobs(store, signatures))
        self.looks = {key: np.frombuffer(data, LOOK, 1) for key, data in signed.items()}
        self._points = {key: np.frombuffer(data, POINT, offset=LOOK.itemsize) for key, data in signed.items()}

    def candidates(self) -> list[Pair]:
        keys = sorted(self._points)
        return [(keys[one], keys[other]) for one, other in candidates([self._points[key] for key in keys])]

    def verdicts(self, pairs: Sequence[Pair]) -> dict[Pair, Verdict]:
        # Most pairs fail on their signatures, and their pictures are never read.
        found = in_chunks(chunks.align_all, pairs, 256, lambda part: (part, of_pairs(part, self._points)))
        fits = {pair: fit for pair, fit in zip(pairs, found, strict=True) if fit is not None or self._alike(pair)}
        spool = Spool(self._store, of_pairs(fits, self._blobs))
        # Pairs that share pictures go together, so that each picture is decoded about once.
        family = {key: number for number, part in enumerate(connected(neighbours(fits))) for key in part}
        likely = sorted(fits, key=lambda pair: (family[pair[0]], pair))
        retaken = retakes(likely, self._pictures, self.looks)

        def job(part: Sequence[Pair]) -> tuple[list[chunks.Suspect], dict[str, bytes]]:
            return [(pair, fits[pair], self._alike(pair), pair in retaken) for pair in part], of_pairs(part, spool)

        judged = zip(likely, in_chunks(chunks.confirm_all, likely, 64, job), strict=True)
        return dict.fromkeys(pairs, Verdict.UNLIKE) | dict(judged)

    def closeness(self, pairs: Sequence[Pair]) -> list[float]:
        """How well the fine detail of each pair agrees."""
        data = dict(read_blobs(self._store, of_pairs(pairs, self._blobs)))
        return [chunks.closeness_of(pair, self._points, data) for pair in pairs]

    def _alike(self, pair: Pair) -> bool:
        """Whether the two look the same as wholes."""
        one, other = (int(self._points[key]["code"][0]) for key in pair)
        return (one ^ other).bit_count() <= WHOLE_DISTANCE
