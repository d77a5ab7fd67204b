"""What a worker process does with one chunk of pictures or pairs. It imports no more than that needs."""

import io
from collections.abc import Mapping, Sequence
from functools import cache

import cv2
import numpy as np
from PIL import Image

from picmill.dataset.copies.align import align
from picmill.dataset.copies.clusters import Pair
from picmill.dataset.copies.compare import same_detail, same_frame
from picmill.dataset.copies.keypoints import sign

# Pictures are handled in parallel, which is faster than dividing each among the cores.
cv2.setNumThreads(1)

# A pair, where one would lie in the other, and whether the two look the same as wholes.
Suspect = tuple[Pair, np.ndarray | None, bool]


def sign_all(pictures: Sequence[bytes]) -> list[bytes]:
    return [sign(_grey(data)).tobytes() for data in pictures]


def align_all(pairs: Sequence[Pair], points: Mapping[str, np.ndarray]) -> list[np.ndarray | None]:
    return [align(points[one], points[other]) for one, other in pairs]


def confirm_all(suspects: Sequence[Suspect], pictures: Mapping[str, bytes]) -> list[bool]:
    grey = cache(lambda key: _grey(pictures[key]))
    colour = cache(lambda key: Image.open(io.BytesIO(pictures[key])))
    return [
        (fit is not None and same_detail(grey(one), grey(other), fit))
        or (alike and same_frame(colour(one), colour(other)))
        for (one, other), fit, alike in suspects
    ]


def _grey(data: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(data))
    image.draft("L", None)  # a JPEG's colours need not be decoded
    return image.convert("L")
