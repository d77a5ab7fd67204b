"""The sides that pictures were first published on, which the store remembers for each way of splitting."""

from collections.abc import Iterable, Mapping, Sequence

from picmill.core.hashing import fingerprint
from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.recipe.recipe import Split
from picmill.store.ledger import Row
from picmill.store.project import SIDES_PREFIX, Project


def basis(split: Split, items: Iterable[Item]) -> str:
    """What `split.by` comes to for these items."""
    return split.by or ("source" if any(item.given_split for item in items) else "random")


def sides_ledger(split: Split, items: Iterable[Item]) -> str:
    """Another seed, share or basis asks for a fresh deal, and going back to the old one brings its sides back."""
    return f"{SIDES_PREFIX}{fingerprint(basis(split, items), split.seed, split.val, split.test, split.keep_leaks)}"


def place(item: Item) -> str:
    return fingerprint(item.source)


def rows_of(items: Iterable[Item]) -> dict[str, Row]:
    """A row for each picture that was dealt, also if a copy or a leak then displaced it."""
    dealt = [item for item in items if item.side and item.reason in (None, Reason.DUPLICATE, Reason.LEAK)]
    return {
        item.picture: {
            "id": item.picture,
            "original": item.original,
            "side": item.side,
            "group": item.group,
            "place": place(item),
        }
        for item in sorted(dealt, key=lambda item: (item.kept, item.source or ""))
        if item.picture
    }


def recall(project: Project, ledger: str) -> dict[str, Row]:
    """The ledger's rows, over those of the versions that it does not cover.

    These were built in format 1, which had no such ledger, or before the ledger was damaged.
    """
    rows: dict[str, Row] = {}
    datasets = project.state().datasets
    if not any(ledger in dataset.ledgers for dataset in datasets):
        for dataset in datasets:
            items = project.items(dataset)
            if sides_ledger(project.recipe(dataset.recipe).split, items) == ledger:
                # What format 1 took for duplicates may be look-alikes, which have yet to be dealt.
                rows |= rows_of(item for item in items if item.reason is not Reason.DUPLICATE)
    return rows | dict(project.ledger(ledger).rows())


def remember(project: Project, ledger: str, recalled: Mapping[str, Row], items: Sequence[Item]) -> None:
    stored = project.ledger(ledger).rows()
    rows = dict(recalled) | rows_of(items)
    project.ledger(ledger).append(row for key, row in rows.items() if not row.items() <= stored.get(key, {}).items())
