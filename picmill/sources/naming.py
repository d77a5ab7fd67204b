"""Classes, groups, years and splits, from the ways that people write them."""

import re
import unicodedata
from functools import lru_cache
from typing import TypedDict

from picmill.core.errors import UserError
from picmill.core.item import Side
from picmill.recipe.sources import Named
from picmill.sources.listing import Context

SPLITS: dict[str, Side] = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "publictest"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout", "privatetest"), "test"),
}
_SPLIT = re.compile(rf"(?:seg|images?|data)?({'|'.join(SPLITS)})(?:set|data|dataset|images?|imgs|split)?")


class Names(TypedDict):
    label: str | None
    group: str | None
    year: int | None
    split: Side | None


def clean(text: str | None) -> str | None:
    """One spelling for a name, whether it came composed or decomposed."""
    return (unicodedata.normalize("NFC", text).strip() or None) if text else None


@lru_cache(4096)
def split_named(text: str) -> Side | None:
    """The side that `Training`, `val_set`, `seg_test` or `train2017` stands for."""
    match = _SPLIT.fullmatch(re.sub(r"[\W\d_]", "", unicodedata.normalize("NFKC", text).lower()))
    return SPLITS[match[1]] if match else None


class Namer:
    """Applies a source's pattern and aliases."""

    def __init__(self, source: Named) -> None:
        self._pattern = re.compile(unicodedata.normalize("NFC", source.pattern)) if source.pattern else None
        self._aliases = {clean(name): clean(alias) for name, alias in source.aliases.items()}
        self._matched = self._missed = 0
        self._example = ""

    def matches(self, text: str) -> bool:
        return not self._pattern or bool(self._pattern.search(unicodedata.normalize("NFC", text)))

    def names(self, text: str, place: str, **given: str | None) -> Names:
        """What the pattern finds in `text`, over what was given. An error about a value starts with `place`."""
        if self._pattern:
            if match := self._pattern.search(unicodedata.normalize("NFC", text)):
                given |= {name: value for name, value in match.groupdict().items() if value}
                self._matched += 1
            else:
                self._missed += 1
                self._example = self._example or text
        label = clean(given.get("label"))
        return Names(
            label=self._aliases.get(label, label),
            group=clean(given.get("group")),
            year=_year(clean(given.get("year")), place),
            split=_split(clean(given.get("split")), place),
        )

    def finish(self, context: Context, what: str, private: bool = False) -> None:
        """A pattern that was meant to give groups and gives none would let the split leak unnoticed."""
        if self._missed and not self._matched:
            example = "" if private else f", such as {self._example}"
            raise UserError(f"The pattern matches none of the paths in {what}{example}. Correct it, or remove it.")
        if self._missed:
            context.notes.append(f"The pattern does not match {self._missed:,} of the paths in {what}.")


def _year(text: str | None, place: str) -> int | None:
    if text is None:
        return None
    if match := re.fullmatch(r"(\d)[,.'\s]?(\d{3})(?:[.,]0+)?|(\d{2})(\d{2})[01]\d[0-3]\d", text):
        return int("".join(filter(None, match.groups())))
    years = re.findall(r"(?<!\d)[12]\d{3}(?!\d)", text)
    if len(years) != 1:
        raise UserError(f"{place}: {text[:40]!r} is not a year. Write it with four digits, or leave it empty.")
    return int(years[0])


def _split(text: str | None, place: str) -> Side | None:
    side = split_named(text) if text else None
    if text and not side:
        raise UserError(f"{place}: {text[:40]!r} is not a split. Write train, val or test, or leave it empty.")
    return side
