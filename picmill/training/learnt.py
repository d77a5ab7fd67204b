"""What an export keeps of its training, so that it can be scored on new pictures without a store."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from picmill.core.errors import UserError
from picmill.core.hashing import fingerprint
from picmill.dataset.units import photo
from picmill.store.ledger import Row
from picmill.store.records import ModelRecord
from picmill.training.stored_dataset import StoredDataset

_FILE = "learnt.json"


class Learnt(BaseModel, frozen=True):
    hashes: list[str] = []  # short hashes of the hashes of files and of pixels, from which no picture can be had
    ordered: list[str] = []  # the classes in their order, if they have one

    @classmethod
    def of(cls, stored: StoredDataset, model: ModelRecord) -> "Learnt":
        """With the copies that the build dropped, which the model knows just as well."""
        photos, rows = set(map(photo, stored.learnt_by(model))), stored.ledger.rows()
        known = (rows[item.picture or ""] for item in stored.items if item.picture in rows and photo(item) in photos)
        hashes = sorted({each for row in known for each in _hashes(row)})
        return cls(hashes=hashes, ordered=stored.project.recipe(model.recipe).model.ordered)

    def write(self, folder: Path) -> None:
        (folder / _FILE).write_bytes(self.model_dump_json().encode())

    @classmethod
    def read(cls, folder: Path) -> "Learnt":
        try:
            return cls.model_validate_json((folder / _FILE).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise UserError("The model's file is damaged. Copy or export it again.") from None

    def among(self, pictures: Mapping[str, Row]) -> set[str]:
        hashes = set(self.hashes)
        return {key for key, row in pictures.items() if hashes and row["blob"] and not hashes.isdisjoint(_hashes(row))}


def _hashes(picture: Row) -> list[str]:
    return [fingerprint("learnt", picture[of]) for of in ("id", "pixels")]
