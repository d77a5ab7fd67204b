"""The copies stage: sign each picture once, then cluster the pictures of a dataset."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from picmill.dataset.copies.clusters import Pair, gather
from picmill.hashing import fingerprint
from picmill.recipe.pictures import Copies
from picmill.store.ledger import Batch, Ledger, Row
from picmill.workers import in_chunks

VERSION = 2


def sign_batch(ledger: Ledger, batch: Batch) -> None:
    from picmill.dataset.copies.chunks import sign_all

    pictures = dict(batch.read(ledger.store))
    signed = in_chunks(sign_all, list(pictures.values()), 32)
    ledger.append({"id": key, "data": data} for key, data in zip(pictures, signed, strict=True))


def find_clusters(signatures: Ledger, matches: Ledger, pictures: Mapping[str, Row], settings: Copies) -> dict[str, str]:
    """Each picture that has a copy, with the smallest id in its cluster. Only the set of pictures decides it."""
    by_pixels = defaultdict(list)
    for key in sorted(pictures):
        by_pixels[pictures[key]["pixels"]].append(key)
    twins = {keys[0]: keys for keys in by_pixels.values()}
    names = {}
    if settings.near and len(twins) > 1:
        names = _near_copies(signatures, matches, {key: pictures[key] for key in twins})
    return {
        key: names.get(first, first) for first, keys in twins.items() if len(keys) > 1 or first in names for key in keys
    }


def _near_copies(signatures: Ledger, matches: Ledger, pictures: Mapping[str, Row]) -> dict[str, str]:
    """`matches` holds a row of verdicts for each picture, and a row with the answer for each set of pictures.

    Any row may vanish: what it held is worked out again.
    """
    rows = matches.rows()
    question = f"clusters-{fingerprint(sorted(pictures))}"
    if question in rows:
        return dict(zip(rows[question]["members"], rows[question]["names"], strict=True))

    from picmill.dataset.copies.pairs import Judge

    judge = Judge(signatures.store, signatures.blobs(pictures), {key: row["blob"] for key, row in pictures.items()})
    verdicts: dict[str, dict[str, bool]] = defaultdict(dict)
    for key in pictures.keys() & rows.keys():
        verdicts[key] = dict.fromkeys(rows[key]["unlike"], False) | dict.fromkeys(rows[key]["copies"], True)
    changed: set[str] = set()

    def copies(pairs: Sequence[Pair]) -> set[Pair]:
        untested = [(one, other) for one, other in pairs if other not in verdicts[one]]
        confirmed = judge.copies(untested)
        for one, other in untested:
            verdicts[one][other] = (one, other) in confirmed
            changed.add(one)
        return {(one, other) for one, other in pairs if verdicts[one][other]}

    names = {key: members[0] for members in gather(copies(judge.candidates()), copies) for key in members}
    answer: Row = {"id": question, "members": list(names), "names": list(names.values())}
    matches.append([*(_row(key, verdicts[key]) for key in sorted(changed)), answer])
    return names


def _row(key: str, verdicts: dict[str, bool]) -> Row:
    return {
        "id": key,
        "copies": [other for other, same in verdicts.items() if same],
        "unlike": [other for other, same in verdicts.items() if not same],
    }
