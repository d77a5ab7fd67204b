"""The stage that decodes originals, crops faces and stores what the model will see."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from picmill.hashing import fingerprint, sha256
from picmill.images import prepare
from picmill.machine import cores
from picmill.reasons import Unusable
from picmill.recipe.pictures import Faces, Pictures
from picmill.recipe.recipe import Recipe
from picmill.store.ledger import Batch, Row
from picmill.store.project import Project


def pictures_ledger(recipe: Recipe) -> str:
    return f"pictures-{fingerprint(prepare.VERSION, recipe.model_dump(mode='json', include={'pictures', 'faces'}))}"


def preparer(recipe: Recipe) -> prepare.Preparer:
    return _preparer(recipe.pictures, recipe.faces)


@lru_cache(maxsize=4)
def _preparer(pictures: Pictures, faces: Faces | None) -> prepare.Preparer:
    return prepare.Preparer(pictures, faces)


def prepare_batch(project: Project, batch: Batch, recipe: Recipe) -> int:
    ready = preparer(recipe)
    with ThreadPoolExecutor(cores()) as pool:
        results = list(pool.map(lambda original: _rows(ready, *original), batch.read(project.store)))
    project.ledger(pictures_ledger(recipe)).append(row for rows in results for row in rows)
    return len(batch)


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
