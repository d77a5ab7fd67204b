"""The page on which a user settles doubtful pictures, and the file of decisions that it saves."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from picmill.core.errors import UserError
from picmill.core.grouping import grouped
from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.report import inventory
from picmill.report.markup import Pictures, render, thumbnails
from picmill.reviews.suspects import Suspect

_SUSPECT_SHARE = 0.15
_FEWEST_SUSPECTS, _MOST_SUSPECTS, _MOST_FLAGGED, _MOST_CLUSTERS, _MOST_COPIES = 12, 300, 120, 100, 12
_MOST_BYTES = 64 * 2**20  # about half a million decisions


class Choice(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    action: Literal["keep", "drop", "relabel"]
    label: str | None = Field(None, max_length=1000)

    @field_validator("label")
    @classmethod
    def _composed(cls, label: str | None) -> str | None:
        return label and unicodedata.normalize("NFC", label)

    @model_validator(mode="after")
    def _label_goes_with_relabel(self) -> Self:
        if (self.action == "relabel") != bool(self.label and self.label.strip()):
            raise ValueError("relabel needs a label, and keep and drop take none")
        return self


class _Saved(BaseModel):
    model_config = ConfigDict(extra="forbid")

    project: str
    decisions: dict[str, Choice]


@dataclass(frozen=True)
class _Card:
    items: Sequence[Item]  # byte-identical copies, which one decision covers
    note: str = ""
    suggested: str | None = None

    @property
    def labels(self) -> list[str]:
        return sorted({item.label for item in self.items if item.label})


def render_review(
    name: str, suspects: Sequence[Suspect], off_topic: Sequence[Item], items: Sequence[Item], pictures: Pictures
) -> str:
    wanted = min(max(math.ceil(_SUSPECT_SHARE * len(suspects)), _FEWEST_SUSPECTS), _MOST_SUSPECTS)
    doubted = [_Card([s.item], suggested=s.suggested) for s in suspects[:wanted] if s.score > 0]
    flagged, clusters = _flagged(off_topic, items), inventory.clusters(items)
    copies = [(_copy_cards(members), inventory.in_conflict(members)) for members in clusters[:_MOST_CLUSTERS]]
    cards = chain(doubted, flagged[:_MOST_FLAGGED], *(cards[:_MOST_COPIES] for cards, _ in copies))
    return render(
        "review.html",
        script="review.js",
        name=name,
        classes=sorted({item.label for item in items if item.label}),
        suspects=doubted,
        ranked=len(suspects),
        flagged=flagged[:_MOST_FLAGGED],
        flagged_count=len(flagged),
        clusters=copies,
        cluster_count=len(clusters),
        most_copies=_MOST_COPIES,
        fate=inventory.fate,
        thumbnails=thumbnails((card.items[0] for card in cards), pictures, side=256),
    )


def read_decisions(path: Path, name: str) -> dict[str, Choice]:
    """The choices in a file that the review page saved, by `Item.picture`."""
    remedy = f"Give the file that “Save decisions” writes on the page from `picmill review {name}`."
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. {remedy}") from None
    if len(data) > _MOST_BYTES:
        raise UserError(f"{path} is over the limit of {_MOST_BYTES // 2**20} MB for a file of decisions. {remedy}")
    try:
        saved = _Saved.model_validate_json(data)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "the file"
        raise UserError(f"{path} is not a file of review decisions ({where}: {fault['msg']}). {remedy}") from None
    if saved.project != name:
        raise UserError(f"{path} holds decisions for the project {saved.project!r}, not {name!r}. {remedy}")
    return saved.decisions


def _flagged(off_topic: Sequence[Item], items: Sequence[Item]) -> list[_Card]:
    """Off-topic pictures, then flagged ones, then those that a quality check dropped and `keep` brings back."""
    doubts = chain(
        ((item, ["may be off topic", *item.flags]) for item in off_topic),
        ((item, item.flags) for item in items if item.kept and item.flags),
        ((item, []) for item in items if item.reason in (Reason.BLANK, Reason.TOO_SMALL)),
    )
    cards: dict[str, _Card] = {}
    for item, flags in doubts:
        if item.picture:
            cards.setdefault(item.picture, _Card([item], ", ".join(dict.fromkeys(f.replace("_", " ") for f in flags))))
    return list(cards.values())


def _copy_cards(members: Sequence[Item]) -> list[_Card]:
    return [
        _Card(same, f"{len(same):,} identical files, decided together" if len(same) > 1 else "")
        for same in grouped((item.picture, item) for item in members).values()
    ]
