"""How two dataset versions are related: which pictures a model knows, and what became of its classes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from picmill.core.grouping import grouped
from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.dataset.relating import Relations
from picmill.recipe.recipe import Classes

RENAMED_SHARE = 0.8  # of a class's pictures that are still there
SHRUNK_SHARE, SHRUNK_PICTURES = 0.5, 5
# What is missing without anyone having asked for that, or is of no use because the source is wrong.
_UNASKED = {Reason.BLANK, Reason.LABEL_CONFLICT, Reason.PLACEHOLDER}
_ASKED = {Reason.OPTED_OUT, Reason.NO_FACE, Reason.MANY_FACES, Reason.LICENCE}


class Lineage:
    """Earlier pictures, seen through the newer version's ties. `relations` hold the pictures that have left too."""

    def __init__(self, now: Sequence[Item], relations: Relations) -> None:
        self._now, self._relations = now, relations
        self._by_photo = grouped((self._photo(item), item) for item in now if item.picture)
        # A scene that is still trained on is split inside, or is a studio: it ties nothing.
        self._open = {relations.scenes.get(item.picture or "") for item in now if item.split in ("train", "val")}

    def _photo(self, item: Item) -> str:
        return self._relations.copies.get(item.picture or "", item.picture or "")

    def _ties(self, item: Item) -> set[tuple[str, str]]:
        present, scene = self._by_photo.get(self._photo(item), []), self._relations.scenes.get(item.picture or "")
        ties = [
            ("photo", self._photo(item)),
            ("file", item.original),
            ("scene", None if scene in self._open else scene),
        ]
        ties += [("group", each.group) for each in (item, *present)] + [("unit", each.unit) for each in present]
        return {(kind, value) for kind, value in ties if value}

    def remaining(self, before: Sequence[Item]) -> list[Item]:
        return [item for item in before if self._photo(item) in self._by_photo]

    def unseen(self, test: Sequence[Item], learnt: Sequence[Item]) -> list[int]:
        """The positions in `test` of the pictures with no copy, scene or group among `learnt`."""
        known = set().union(*map(self._ties, learnt))
        known |= {("unit", item.unit) for item in self._now if item.unit and not known.isdisjoint(self._ties(item))}
        return [position for position, item in enumerate(test) if known.isdisjoint(self._ties(item))]

    def _fates(self, before: Sequence[Item]) -> dict[str, Counter[str]]:
        """For each earlier class, the labels that its pictures have now."""
        fates: dict[str, Counter[str]] = defaultdict(Counter)
        for item in before:
            if item.kept and item.label:
                fates[item.label].update({now.label for now in self._by_photo.get(self._photo(item), []) if now.label})
        return fates

    def renamed(self, before: Sequence[Item]) -> dict[str, str]:
        """Classes that are gone by name, and whose pictures now go under one new name."""
        names, fates = {item.label for item in self._now}, self._fates(before)
        return {
            old: new
            for old, labels in fates.items()
            for new, count in labels.most_common(1)
            if old not in names and new not in fates and count >= RENAMED_SHARE * labels.total()
        }

    def relabelled(self, before: Sequence[Item]) -> float:
        """The share of the earlier pictures that are now in another class."""
        renamed, fates = self.renamed(before), self._fates(before)
        total = sum(labels.total() for labels in fates.values())
        return 1 - sum(labels[renamed.get(old, old)] for old, labels in fates.items()) / total if total else 0.0

    def losses(
        self, before: Sequence[Item], classes: Collection[str], wanted: Classes, edited_sources: Collection[str]
    ) -> dict[str, tuple[int, int]]:
        """The earlier classes that shrank sharply or are not among `classes`, with their pictures then and now.

        What a review, `forget`, an opt-out or the recipe took away was asked for, and is no loss.
        """
        renamed = self.renamed(before)
        then = _supply([item for item in before if item.origin not in edited_sources])
        now = _supply(self._now)
        usable = {item.label for item in self._now if item.reason in (None, Reason.LEAK)}
        found = {}
        for old in sorted({item.label for item in before if item.split in ("train", "val") and item.label}):
            name = renamed.get(old, old)
            if name in wanted.exclude or (wanted.include and name not in wanted.include) or not then[old]:
                continue
            shrunk = now[name] < SHRUNK_SHARE * then[old]
            if (
                (name in usable or shrunk)
                if name not in classes
                else shrunk and then[old] - now[name] >= SHRUNK_PICTURES
            ):
                found[old] = then[old], now[name]
        return found


def _supply(items: Sequence[Item]) -> Counter[str | None]:
    """The different photos in each class. One that a review moved counts in both."""
    photos = {
        (label, item.cluster or item.picture or item.source)
        for item in items
        if (item.picture and item.reason not in _UNASKED) or item.reason in _ASKED
        for label in (item.label, item.given_label)
    }
    return Counter(label for label, _ in photos)
