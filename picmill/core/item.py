"""One input of a dataset version, kept or dropped."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from picmill.core.reasons import Reason

Side = Literal["train", "val", "test"]
SIDES: tuple[Side, ...] = ("train", "val", "test")  # a later side wins over an earlier one
LabelBy = Literal["source", "person", "model"]


@dataclass(slots=True, kw_only=True)
class Item:
    id: str | None = None  # SHA-256 of the file; "-2" marks a repeat that a given test split keeps
    source: str | None = None  # URL or path; None once forgotten
    reason: Reason | None = None
    label: str | None = None
    split: Side | None = None  # None when dropped
    year: int | None = None
    group: str | None = None
    cluster: str | None = None  # shared by the copies of one picture; None for a picture without copies
    scene: str | None = None  # shared by different pictures of one thing or moment
    label_by: LabelBy | None = None
    given_label: str | None = None  # the source's label, where a review replaced it
    face: list[int] | None = None
    detail: str | None = None  # more about the reason
    flags: list[str] = field(default_factory=list)  # doubts about a picture that do not drop it
    unit: str | None = None  # the connected set of copies, scenes and groups
    side: Side | None = None  # the side it would be on, were no copies or leaks removed
    given_split: Side | None = None
    fold: int | None = None
    picture: str | None = None  # its id in the stages' ledgers
    original: str | None = None  # SHA-256 of the file that it came from
    width: int | None = None
    height: int | None = None
    compression: float | None = None  # the original's mean JPEG quantisation step; 0 in other formats
    origin: str | None = None  # the recipe's source that listed it
    page: str | None = None
    licence: str | None = None
    author: str | None = None
    fetched_at: str | None = None

    @property
    def kept(self) -> bool:
        return self.reason is None

    def drop(self, reason: Reason, detail: str | None = None) -> None:
        self.reason, self.detail, self.split = reason, detail, None

    def to_row(self) -> dict[str, Any]:
        row = {name: getattr(self, name) for name in _NAMES}
        return row | {"reason": self.reason and self.reason.value}

    def to_line(self) -> dict[str, Any]:
        """The form that `picmill items` prints."""
        return {"id": self.id, "source": self.source, "status": "kept" if self.kept else "dropped"} | self.to_row()

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Item":
        item = cls(**row)
        item.reason = Reason(item.reason) if item.reason else None
        return item


_NAMES = [entry.name for entry in fields(Item)]
