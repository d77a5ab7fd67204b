"""The test split as it was before anyone took a model's advice about it.

Whoever drops or relabels the pictures that a model doubts makes the test easier, and no model better.
"""

from collections.abc import Sequence
from dataclasses import replace

from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.core.wording import counted, percent
from picmill.evaluation.predictions import Predictions


def unreviewed(items: Sequence[Item]) -> list[Item]:
    """The test pictures with the labels that they came with, and those that a review dropped.

    A review that ends a class, or starts one, redefines the task and is followed.
    """
    classes = {item.label for item in items if item.kept}
    given = {item.given_label or item.label for item in items if item.kept}

    def as_given(item: Item) -> Item:
        return replace(item, label=item.given_label) if item.given_label in classes and item.label in given else item

    test = [item for item in items if item.split == "test"]
    present = {item.cluster or item.picture for item in test}
    dropped = {
        item.cluster or item.picture: item
        for item in sorted(items, key=lambda item: item.id or "")
        if item.side == "test"
        and (item.reason is Reason.REVIEWED or (item.reason is Reason.LABEL_CONFLICT and item.given_label))
    }
    back = [as_given(item) for photo, item in dropped.items() if photo not in present]
    return sorted([*map(as_given, test), *(item for item in back if item.label in classes)], key=lambda i: i.id or "")


def review_caveat(answers: Predictions, items: Sequence[Item]) -> str | None:
    """`answers` are for the pictures of `unreviewed`."""
    now = {item.id: item.label for item in items if item.split == "test"}
    guesses = zip(answers.items, (answers.classes[guess] for guess in answers.guess), strict=True)
    right = [now[item.id] == guess for item, guess in guesses if item.kept]
    dropped = len(answers.items) - len(right)
    relabelled = sum(item.kept and item.label != now[item.id] for item in answers.items)
    if not (dropped or relabelled):
        return None
    acts = [f"{act} {counted(n, 'test picture')}" for act, n in (("dropped", dropped), ("relabelled", relabelled)) if n]
    return (
        f"Reviews {' and '.join(acts)}. They are scored as they came, since a model's advice picks out its own "
        f"mistakes. With the edits, {percent(sum(right) / len(right))} of the test pictures are right."
    )


def withdrawn(before: Sequence[Item], items: Sequence[Item]) -> list[Item]:
    """The pictures of an earlier test split that have since left the sources, or moved to another of its classes."""
    classes = {item.label for item in items if item.kept} & {item.label for item in before}
    now = {item.picture: item.given_label or item.label for item in items if item.picture}
    return [
        item
        for item in before
        if item.label in classes
        and item.label_by != "person"
        and (item.picture not in now or now[item.picture] in classes - {item.label})
    ]


def withdrawal_caveat(gone: Predictions, answers: Predictions) -> str | None:
    """Pictures that go for other reasons are about as hard as those that stay."""
    wrong, share = int((~gone.right).sum()), float(answers.right.mean())
    if 2 * wrong <= len(gone.items) or gone.right.mean() >= share / 2:
        return None
    return (
        f"Since the last model, {counted(len(gone.items), 'test picture')} left the sources or changed class there, "
        f"and this model gets {wrong:,} of those wrong as they were. If they were picked for being mistakes, the "
        "score is too high."
    )
