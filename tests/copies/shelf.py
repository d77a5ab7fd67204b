"""Runs the copies stage on files' bytes, as a build does."""

from collections import defaultdict
from itertools import combinations

from picmill.dataset.copies.stage import find_clusters, sign_batch
from picmill.hashing import sha256
from picmill.images.prepare import Preparer
from picmill.recipe.pictures import Copies, Pictures
from picmill.store.folder import FolderStore
from picmill.store.ledger import Ledger, batches


class Shelf:
    def __init__(self, folder):
        store = FolderStore(str(folder))
        self.prepared, self.signatures, self.matches = (Ledger(store, name) for name in ("p", "s", "m"))

    def add(self, files):
        """Prepares the files and returns their ids."""
        prepare = Preparer(Pictures(), None).prepare
        ids = [sha256(data) for data in files]
        self.prepared.append(
            {"id": key, "data": picture.data, "pixels": picture.pixels}
            for key, data in zip(ids, files, strict=True)
            for picture in prepare(data)
        )
        return ids

    def clusters(self, ids, near=True):
        for batch in batches(self.prepared.blobs(set(ids) - self.signatures.rows().keys())):
            sign_batch(self.signatures, batch)
        rows = self.prepared.rows()
        return find_clusters(self.signatures, self.matches, {key: rows[key] for key in ids}, Copies(near=near))


def pairs(names):
    """The pairs of places that have the same name, other than None."""
    places = defaultdict(list)
    for place, name in enumerate(names):
        if name is not None:
            places[name].append(place)
    return {pair for group in places.values() for pair in combinations(group, 2)}


def precision_and_recall(found, truth):
    found, truth = pairs(found), pairs(truth)
    return len(found & truth) / max(1, len(found)), len(found & truth) / max(1, len(truth))
