"""What a worker process does with one chunk of pictures or pairs. It imports no more than that needs."""

import io
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from PIL import Image

from picmill.dataset.copies.align import align
from picmill.dataset.copies.clusters import Pair, Verdict
from picmill.dataset.copies.compare import Gap, closeness, gap, same_detail, same_frame, same_moment
from picmill.dataset.copies.keypoints import sign
from picmill.dataset.copies.looks import describe

# A pair, where one would lie in the other, whether the two look the same as wholes, and whether they are retakes.
Suspect = tuple[Pair, np.ndarray | None, bool, bool]

_SMALL = (48, 48)


def sign_all(pictures: Sequence[bytes]) -> list[bytes]:
    """Each picture's look, followed by its points."""
    looks = describe([Image.open(io.BytesIO(data)) for data in pictures])
    return [look.tobytes() + sign(_grey(data)).tobytes() for look, data in zip(looks, pictures, strict=True)]


def align_all(pairs: Sequence[Pair], points: Mapping[str, np.ndarray]) -> list[np.ndarray | None]:
    return [align(points[one], points[other]) for one, other in pairs]


def confirm_all(suspects: Sequence[Suspect], pictures: Mapping[str, bytes]) -> list[Verdict]:
    grey = cache(lambda key: _grey(pictures[key]))
    colour = cache(lambda key: Image.open(io.BytesIO(pictures[key])))

    def verdict(pair: Pair, fit: np.ndarray | None, alike: bool, retaken: bool) -> Verdict:
        one, other = pair
        if fit is not None and same_detail(grey(one), grey(other), fit):
            if retaken and fit[0, 0] * fit[1, 1] > fit[0, 1] * fit[1, 0]:  # no camera mirrors every other shot
                return Verdict.EITHER if same_moment(grey(one), grey(other), fit) else Verdict.SHOT
            return Verdict.COPY
        if alike and same_frame(colour(one), colour(other)):
            return Verdict.EITHER if retaken else Verdict.COPY
        return Verdict.UNLIKE

    return [verdict(*suspect) for suspect in suspects]


def closeness_of(pair: Pair, points: Mapping[str, np.ndarray], pictures: Mapping[str, bytes]) -> float:
    """A pair that cannot be aligned is laid frame on frame."""
    one, other = pair
    fit = align(points[one], points[other])
    return closeness(_grey(pictures[one]), _grey(pictures[other]), np.eye(2, 3) if fit is None else fit)


def reduce_all(pictures: Sequence[bytes]) -> list[np.ndarray]:
    return [np.asarray(_grey(data).resize(_SMALL, Image.Resampling.BILINEAR)).ravel() for data in pictures]


def gaps_of_all(pairs: Sequence[Pair], pictures: Mapping[str, bytes]) -> list[Gap]:
    colour = cache(lambda key: Image.open(io.BytesIO(pictures[key])).convert("RGB"))
    return [gap(colour(one), colour(other)) for one, other in pairs]


def _grey(data: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(data))
    image.draft("L", None)  # a JPEG's colours need not be decoded
    return image.convert("L")
