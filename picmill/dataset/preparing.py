"""The stage that decodes originals, crops faces and stores what the model will see."""

from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import lru_cache, partial
from itertools import chain

from picmill.hashing import fingerprint, sha256
from picmill.images import prepare
from picmill.machine import cores
from picmill.reasons import Unusable
from picmill.recipe.pictures import Faces, Pictures
from picmill.recipe.recipe import Recipe
from picmill.store.ledger import Batch, Row
from picmill.store.project import Project
from picmill.workers import in_chunks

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
        rows = in_chunks(partial(_all_rows, preparer(recipe)), list(batch.read(project.store)), 64)
        project.ledger(pictures_ledger(recipe)).append(rows)
        return len(batch)
    with closing(Preparation(project, recipe)) as preparation:
        preparation.store([preparation.start(*original) for original in batch.read(project.store)])
    return preparation.count


def _all_rows(ready: prepare.Preparer, originals: Sequence[tuple[str, bytes]]) -> list[Row]:
    return [row for original in originals for row in _rows(ready, *original)]


def _rows(ready: prepare.Preparer, original: str, data: bytes) -> list[Row]:
    try:
        pictures = ready.prepare(data)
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
