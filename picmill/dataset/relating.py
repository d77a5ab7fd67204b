"""The stage that signs each picture once, and then finds the copies and the scenes among all of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

from picmill.core.grouping import grouped
from picmill.core.hashing import fingerprint
from picmill.core.reasons import Reason
from picmill.core.workers import in_chunks
from picmill.dataset.copies.clusters import Pair, Verdict, connected, gather, named, neighbours
from picmill.recipe.recipe import Recipe
from picmill.store.ledger import Batch, Ledger, Row, Spool, batches
from picmill.store.project import Project

VERSION = 3


@dataclass(frozen=True)
class Relations:
    """Each picture that has a relative, with the smallest id among them. A scene holds its pictures' copies too."""

    copies: dict[str, str] = field(default_factory=dict)
    scenes: dict[str, str] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)  # the parts of scenes that share their fine detail


_KINDS = [kind.name for kind in fields(Relations)]


class Relating:
    """For the pictures that one recipe prepared. Those that have left the sources count too: they may come back."""

    def __init__(self, project: Project, pictures: str, recipe: Recipe) -> None:
        settings = fingerprint(pictures, VERSION)
        self.signatures, self.matches = f"signatures-{settings}", f"matches-{settings}"
        self._project, self._pictures = project, project.ledger(pictures)
        self._near, self._scenes = recipe.copies.near, recipe.split.scenes

    def _comparable(self) -> dict[str, Row]:
        """Blank pictures all look alike."""
        return {key: row for key, row in self._pictures.rows().items() if row["blob"] and row["reason"] != Reason.BLANK}

    def unsigned(self) -> set[str]:
        if not (self._near or self._scenes):
            return set()
        return self._comparable().keys() - self._project.ledger(self.signatures).rows()

    def relations(self) -> Relations:
        """For use outside a build, where an interrupted one may have left pictures unsigned."""
        for batch in batches(self._pictures.blobs(self.unsigned())):
            sign_batch(batch, self._project, self.signatures)
        return self.among_signed()

    def among_signed(self) -> Relations:
        """Only the set of pictures decides the answer. Without `copies.near`, edited copies are of one scene."""
        signatures, matches = self._project.ledger(self.signatures), self._project.ledger(self.matches)
        pictures = self._comparable()
        by_pixels = grouped((pictures[key]["pixels"], key) for key in sorted(pictures))
        twins = {keys[0]: keys for keys in by_pixels.values()}
        found = Relations()
        if (self._near or self._scenes) and len(twins) > 1:
            found = _remembered(signatures, matches, {key: pictures[key] for key in twins})

        def spread(names: Mapping[str, str]) -> dict[str, str]:
            shared = {first: keys for first, keys in twins.items() if len(keys) > 1 or first in names}
            return {key: names.get(first, first) for first, keys in shared.items() for key in keys}

        copies = spread(found.copies if self._near else {})
        return Relations(copies, spread(found.scenes), spread(found.details)) if self._scenes else Relations(copies)


def sign_batch(batch: Batch, project: Project, ledger: str) -> None:
    from picmill.dataset.copies.chunks import sign_all

    pictures = dict(batch.read(project.store))
    signed = in_chunks(sign_all, list(pictures.values()), 32)
    project.ledger(ledger).append({"id": key, "data": data} for key, data in zip(pictures, signed, strict=True))


def _remembered(signatures: Ledger, matches: Ledger, pictures: Mapping[str, Row]) -> Relations:
    """`matches` holds a row of verdicts for each picture, and a row with the answer for each set of pictures.

    Any row may vanish: what it held is worked out again.
    """
    rows = matches.rows()
    question = f"relations-{fingerprint(sorted(pictures))}"
    if answer := rows.get(question):
        return Relations(**{of: dict(zip(answer[f"{of}_ids"], answer[f"{of}_names"], strict=True)) for of in _KINDS})
    verdicts: dict[str, dict[str, Verdict]] = defaultdict(dict)
    for key in pictures.keys() & rows.keys():
        verdicts[key] = {other: verdict for verdict in Verdict for other in rows[key][verdict.value]}
    before = {key: len(known) for key, known in verdicts.items()}
    found = _work_out(signatures, pictures, verdicts)
    answer = {"id": question}
    for of in _KINDS:
        answer |= {f"{of}_ids": list(getattr(found, of)), f"{of}_names": list(getattr(found, of).values())}
    changed = sorted(key for key, known in verdicts.items() if len(known) > before.get(key, 0))
    matches.append([*(_row(key, verdicts[key]) for key in changed), answer])
    return found


def _work_out(signatures: Ledger, pictures: Mapping[str, Row], verdicts: dict[str, dict[str, Verdict]]) -> Relations:
    from picmill.dataset.copies import lookalikes
    from picmill.dataset.copies.pairs import Judge
    from picmill.dataset.scenes import find_scenes

    judge = Judge(signatures.store, signatures.blobs(pictures), pictures)

    def copies(pairs: Sequence[Pair]) -> set[Pair]:
        untested = [(one, other) for one, other in pairs if other not in verdicts[one]]
        for (one, other), verdict in judge.verdicts(untested).items():
            verdicts[one][other] = verdict
        return {(one, other) for one, other in pairs if verdicts[one][other] in (Verdict.COPY, Verdict.EITHER)}

    candidates = judge.candidates()
    edited = copies(candidates)
    alike = {(one, other): found for one, other in candidates if (found := verdicts[one][other]) is not Verdict.UNLIKE}
    families = connected(neighbours(alike))
    scenes = find_scenes(judge.looks, pictures, families, judge.closeness)
    crowds, lookalike = lookalikes.sift(scenes, alike, pictures, judge.looks)
    clusters = gather((pair for pair in edited if lookalike.isdisjoint(pair)), copies)
    data = Spool(signatures.store, {key: pictures[key]["blob"] for crowd in crowds for key in crowd})
    same = lookalikes.true_copies(crowds, pictures, data)
    same.update((first, key) for first, *others in clusters for key in others)
    return Relations(named(connected(neighbours(same))), named(scenes), named(families))


def _row(key: str, verdicts: dict[str, Verdict]) -> Row:
    return {"id": key} | {kind.value: [other for other in verdicts if verdicts[other] is kind] for kind in Verdict}
