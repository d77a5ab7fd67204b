"""The copies stage: sign each picture once, then cluster the pictures of a dataset."""

from collections.abc import Mapping

from picmill.recipe.pictures import Copies
from picmill.store.ledger import Batch, Ledger, Row

VERSION = 0


def sign_batch(ledger: Ledger, batch: Batch) -> None:
    ledger.append({"id": key, "data": b"-"} for key in batch.blobs)


def find_clusters(signatures: Ledger, matches: Ledger, pictures: Mapping[str, Row], settings: Copies) -> dict[str, str]:
    twins: dict[str, list[str]] = {}
    for key in sorted(pictures):
        twins.setdefault(pictures[key]["pixels"], []).append(key)
    return {key: keys[0] for keys in twins.values() if len(keys) > 1 for key in keys}
