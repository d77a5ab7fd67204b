"""The stage that decodes originals, crops faces and stores what the model will see."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import lru_cache, partial
from itertools import chain

from picmill.core.hashing import fingerprint, sha256
from picmill.core.machine import cores
from picmill.core.reasons import Unusable
from picmill.core.workers import in_chunks, on_threads
from picmill.images import budget, prepare
from picmill.recipe.pictures import Faces, Pictures
from picmill.recipe.recipe import Recipe
from picmill.store.ledger import Batch, Row
from picmill.store.project import Project

SMALL_BYTES = 32_000  # files this small are more Python than decoding, and threads would only take turns


def pictures_ledger(recipe: Recipe) -> str:
    return f"pictures-{fingerprint(prepare.VERSION, recipe.model_dump(mode='json', include={'pictures', 'faces'}))}"


def preparer(recipe: Recipe) -> prepare.Preparer:
    return _preparer(recipe.pictures, recipe.faces)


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

    def store(self, started: Iterable[Future[list[Row]]]) -> None:
        results = []
        for future in started:
            with suppress(CancelledError):
                results.append(future.result())
        self._ledger.append(chain.from_iterable(results))
        self.count += len(results)

    def close(self) -> None:
        """What has not begun is left for a later run."""
        self._pool.shutdown(cancel_futures=True)


def prepare_batch(project: Project, batch: Batch, recipe: Recipe) -> int:
    if not recipe.faces and sum(blob.length for blob in batch.blobs.values()) < SMALL_BYTES * len(batch):
        rows = _small_files(preparer(recipe), list(batch.read(project.store)))
        project.ledger(pictures_ledger(recipe)).append(rows)
        return len(batch)
    with closing(Preparation(project, recipe)) as preparation:
        preparation.store([preparation.start(*original) for original in batch.read(project.store)])
    return preparation.count


def _small_files(ready: prepare.Preparer, originals: list[tuple[str, bytes]]) -> list[Row]:
    """In worker processes, but for the huge pictures that a small file can hold: those need this process's budget."""
    done = in_chunks(partial(_within_share, ready, budget.WORKERS_BYTES // cores()), originals, 64)
    left = [original for original, rows in zip(originals, done, strict=True) if rows is None]
    later = iter(list(on_threads(lambda original: _rows(ready, *original), left)))
    return [row for rows in done for row in (next(later) if rows is None else rows)]


def _within_share(
    ready: prepare.Preparer, share: int, originals: Sequence[tuple[str, bytes]]
) -> list[list[Row] | None]:
    done: list[list[Row] | None] = []
    for original, data in originals:
        try:
            done.append(_rows(ready, original, data, share))
        except budget.OverShare:
            done.append(None)
    return done


def _rows(ready: prepare.Preparer, original: str, data: bytes, share: float = math.inf) -> list[Row]:
    try:
        pictures = ready.prepare(data, share)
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
