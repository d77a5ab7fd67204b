"""What a score must say about the data that it came from."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.core.wording import counted, listed
from picmill.evaluation.audit import audit
from picmill.evaluation.shortcuts import shortcut_caveat

# A class is barely tested below FEW units, or below SOME if another has OUTNUMBERED times as many.
FEW, SOME, OUTNUMBERED = 5, 10, 5
LOST_SHARE = 0.1  # of new pictures, from which a score says that they are missing
_NO_LOSS = {Reason.SEEN, Reason.RELATED, Reason.DUPLICATE, Reason.NOT_IMAGE, Reason.CLASS_SCREENED, Reason.FORGOTTEN}


def caveats(items: Sequence[Item], *, faces: bool, leaks_kept: bool) -> dict[str, str]:
    """Sentences by kind."""
    kept = [item for item in items if item.kept]
    test, learnt = [item for item in kept if item.split == "test"], [item for item in kept if item.split != "test"]
    found = {
        "leaks_kept": _leaks_kept(items) if leaks_kept else None,
        "one_scene": None if leaks_kept else _one_scene(test, learnt),
        "no_groups": _no_groups(kept) if faces else None,
    }
    return _sentences(found | _of_any_score(kept, test, {str(item.label) for item in learnt}))


def caveats_on_new(
    items: Sequence[Item],
    earlier: Sequence[Item],
    sides: Collection[str],
    classes: Collection[str],
    respelt: Mapping[str, str],
    *,
    faces: bool,
) -> dict[str, str]:
    """For pictures from outside a model's dataset, `earlier`, of which it learnt from `sides`."""
    test, learnt = [item for item in items if item.kept], [item for item in earlier if item.split in sides]
    readings = [f"“{given}” as “{name}”" for given, name in respelt.items()]
    found = {
        "one_scene": _one_scene(test, learnt),
        "no_groups": _groups_unknown(test, learnt, faces),
        "tested_before": _tested_before(test, earlier),
        "unusable": _unusable(items),
        "letter_case": f"Classes are read in the model's letter case: {listed(readings)}." if readings else None,
    }
    return _sentences(found | _of_any_score(test, test, set(classes)))


def _of_any_score(kept: Sequence[Item], test: Sequence[Item], trained: set[str]) -> dict[str, str | None]:
    untrained = sorted({str(item.label) for item in test} - trained)
    return {
        "shortcut": shortcut_caveat(kept),
        "few_test_pictures": _few_test_pictures(test, trained),
        "untrained": f"Tested but not trained on, so always counted wrong: {listed(untrained)}." if untrained else None,
    }


def _sentences(found: Mapping[str, str | None]) -> dict[str, str]:
    return {kind: sentence for kind, sentence in found.items() if sentence}


def _groups_unknown(test: Sequence[Item], learnt: Sequence[Item], faces: bool) -> str | None:
    grouped = any(item.group for item in learnt)
    if not (faces or grouped) or ((grouped or not learnt) and all(item.group for item in test)):
        return None
    return (
        "Groups are not known for all of these pictures and the training pictures, so the model may have learnt from "
        "the same person or thing, and the score may be too high."
    )


def _tested_before(test: Sequence[Item], earlier: Sequence[Item]) -> str | None:
    held = {item.picture for item in earlier if item.split == "test"}
    if not (again := sum(item.picture in held for item in test)):
        return None
    return f"The model's own test split holds {again:,} of these pictures, so they add nothing to its first score."


def _unusable(items: Sequence[Item]) -> str | None:
    """Pictures that fail, such as those with no face to be found, are seldom a fair sample."""
    failed = Counter(item.reason.value for item in items if item.reason and item.reason not in _NO_LOSS)
    total = failed.total() + sum(item.kept for item in items)
    if failed.total() < LOST_SHARE * total:
        return None
    causes = listed([f"{count:,} {reason}" for reason, count in failed.most_common()])
    return f"The score says nothing of {failed.total():,} of the {total:,} new pictures, which were unusable: {causes}."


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


def _few_test_pictures(test: Sequence[Item], trained: set[str]) -> str | None:
    pictures = Counter(str(item.label) for item in test)
    units = Counter(label for label, _ in {(str(item.label), item.unit) for item in test})
    enough = max(FEW, min(SOME, max(units.values(), default=0) / OUTNUMBERED))

    def evidence(label: str) -> str:
        groups = f" in {counted(units[label], 'group')}" if units[label] < pictures[label] else ""
        return f"{label} ({counted(pictures[label], 'picture')}{groups})"

    sentences = []
    if barely := sorted((label for label in units if units[label] < enough), key=lambda label: (units[label], label)):
        sentences.append(f"Barely tested, so the score says little about: {listed(list(map(evidence, barely)))}.")
    if untested := sorted(trained - units.keys()):
        sentences.append(f"Trained on but not tested: {listed(untested)}.")
    return " ".join(sentences) or None
