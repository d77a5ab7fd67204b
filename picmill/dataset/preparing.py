"""The stage that decodes originals, crops faces and stores what the model will see."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import lru_cache, partial
from itertools import chain, repeat

from picmill.core.hashing import fingerprint, sha256
from picmill.core.machine import cores
from picmill.core.reasons import Unusable
from picmill.core.workers import in_chunks
from picmill.images import budget, prepare
from picmill.recipe.pictures import Faces, Pictures
from picmill.recipe.recipe import Recipe
from picmill.store.ledger import Batch, Row
from picmill.store.project import Project

SMALL_BYTES = 32_000  # files this small are more Python than decoding, and threads would only take turns

_lent: dict[tuple[Pictures, Faces | None], prepare.Preparer] = {}


def pictures_ledger(recipe: Recipe) -> str:
    return f"pictures-{fingerprint(prepare.VERSION, recipe.model_dump(mode='json', include={'pictures', 'faces'}))}"


def preparer(recipe: Recipe) -> prepare.Preparer:
    return _lent.get((recipe.pictures, recipe.faces)) or _preparer(recipe.pictures, recipe.faces)


@contextmanager
def lending(recipe: Recipe, ready: prepare.Preparer) -> Iterator[None]:
    """Meanwhile this process builds with a model's own preparer, whose face detector needs no download."""
    _lent[recipe.pictures, recipe.faces] = ready
    try:
        yield
    finally:
        _lent.pop((recipe.pictures, recipe.faces), None)


@lru_cache(maxsize=4)
def _preparer(pictures: Pictures, faces: Faces | None) -> prepare.Preparer:
    return prepare.Preparer(pictures, faces)


class Preparation:
    """Prepares originals on every core as they are handed in."""

    def __init__(self, project: Project, recipe: Recipe) -> None:
        self.count = 0
        self._ready, self._ledger = preparer(recipe), project.ledger(pictures_ledger(recipe))
        self._pool = ThreadPoolExecutor(cores())

    def start(self, original: str, data: bytes) -> Future[list[Row]]:
        return self._pool.submit(_rows, self._ready, original, data)

    def store(self, prepared: Iterable[Future[list[Row]] | list[Row]]) -> None:
        results = []
        for each in prepared:
            with suppress(CancelledError):
                results.append(each.result() if isinstance(each, Future) else each)
        self._ledger.append(chain.from_iterable(results))
        self.count += len(results)

    def close(self) -> None:
        """What has not begun is left for a later run."""
        self._pool.shutdown(cancel_futures=True)


def prepare_batch(batch: Batch, project: Project, recipe: Recipe) -> int:
    """Worker processes go first where the files are small. They leave huge pictures to this process's budget."""
    originals: Iterable[tuple[str, bytes]] = batch.read(project.store)
    done: Iterable[list[Row]] = repeat([])
    if not recipe.faces and sum(blob.length for blob in batch.blobs.values()) < SMALL_BYTES * len(batch):
        originals = list(originals)
        done = in_chunks(partial(_within_share, preparer(recipe), budget.WORKERS_BYTES // cores()), originals, 64)
    with closing(Preparation(project, recipe)) as preparation:
        preparation.store([rows or preparation.start(*each) for each, rows in zip(originals, done, strict=False)])
    return preparation.count


def _within_share(ready: prepare.Preparer, share: int, originals: Sequence[tuple[str, bytes]]) -> list[list[Row]]:
    return [_rows(ready, *original, share) for original in originals]


def _rows(ready: prepare.Preparer, original: str, data: bytes, share: float = math.inf) -> list[Row]:
    try:
        pictures = ready.prepare(data, share)
    except budget.OverShare:
        return []
    except Unusable as error:
        return [{"id": original, "original": original, "reason": error.reason.value, "detail": error.detail or None}]
    return [
        {
            "id": original if len(pictures) == 1 else sha256(f"{original}/{number}".encode()),
            "original": original,
            "reason": picture.unfit and picture.unfit.value,
            "detail": None,
            **{name: getattr(picture, name) for name in _STORED},
        }
        for number, picture in enumerate(pictures)
    ]


_STORED = ("data", "width", "height", "side", "grey", "face", "pixels", "quality", "flags")
