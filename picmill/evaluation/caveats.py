"""What a score must say about the data that it came from."""

from collections import Counter
from collections.abc import Sequence

from picmill.core.item import Item
from picmill.core.wording import counted, listed
from picmill.evaluation.audit import audit
from picmill.evaluation.shortcuts import shortcut_caveat

# A class is barely tested below FEW units, or below SOME if another has OUTNUMBERED times as many.
FEW, SOME, OUTNUMBERED = 5, 10, 5


def caveats(items: Sequence[Item], *, faces: bool, leaks_kept: bool) -> dict[str, str]:
    """Sentences by kind."""
    kept = [item for item in items if item.kept]
    test, learnt = [item for item in kept if item.split == "test"], [item for item in kept if item.split != "test"]
    untrained = sorted({str(item.label) for item in test} - {str(item.label) for item in learnt})
    found = {
        "leaks_kept": _leaks_kept(items) if leaks_kept else None,
        "one_scene": None if leaks_kept else _one_scene(test, learnt),
        "no_groups": _no_groups(kept) if faces else None,
        "shortcut": shortcut_caveat(kept),
        "few_test_pictures": _few_test_pictures(test, learnt),
        "untrained": f"Tested but not trained on, so always counted wrong: {listed(untrained)}." if untrained else None,
    }
    return {kind: sentence for kind, sentence in found.items() if sentence}


def _leaks_kept(items: Sequence[Item]) -> str:
    return (
        f"Benchmark score with leaks left in: {counted(audit(items, True).remaining, 'test picture')} had a copy, the "
        "same scene or the same person in the training or validation data, so expect less on new pictures."
    )


def _one_scene(test: Sequence[Item], learnt: Sequence[Item]) -> str | None:
    shared = {item.scene for item in learnt} - {None}
    if not (classes := sorted({str(item.label) for item in test if item.scene in shared})):
        return None
    return (
        f"Training and test pictures come from one scene or template in {listed(classes)}, because there is no other. "
        "The score holds for more pictures like those, and says nothing of another camera, layout, place or day."
    )


def _no_groups(kept: Sequence[Item]) -> str | None:
    if not (ungrouped := sum(item.group is None for item in kept)):
        return None
    which = "these faces" if ungrouped == len(kept) else f"{ungrouped:,} of these faces"
    return (
        f"No groups are known for {which}, so the same person may be on both sides of the split "
        "and the score may be too high."
    )


def _few_test_pictures(test: Sequence[Item], learnt: Sequence[Item]) -> str | None:
    pictures = Counter(str(item.label) for item in test)
    units = Counter(label for label, _ in {(str(item.label), item.unit) for item in test})
    enough = max(FEW, min(SOME, max(units.values(), default=0) / OUTNUMBERED))

    def evidence(label: str) -> str:
        groups = f" in {counted(units[label], 'group')}" if units[label] < pictures[label] else ""
        return f"{label} ({counted(pictures[label], 'picture')}{groups})"

    sentences = []
    if barely := sorted((label for label in units if units[label] < enough), key=lambda label: (units[label], label)):
        sentences.append(f"Barely tested, so the score says little about: {listed(list(map(evidence, barely)))}.")
    if untested := sorted({str(item.label) for item in learnt} - units.keys()):
        sentences.append(f"Trained on but not tested: {listed(untested)}.")
    return " ".join(sentences) or None
