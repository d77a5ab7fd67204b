"""Finds copies and scenes among files' bytes, as a build does."""

from collections import defaultdict
from itertools import combinations

from picmill.core.hashing import sha256
from picmill.dataset.preparing import pictures_ledger, prepare_batch
from picmill.dataset.relating import Relating
from picmill.recipe.loading import parse_recipe
from picmill.store.folder import FolderStore
from picmill.store.ledger import batches
from picmill.store.project import ORIGINALS, Project


class Shelf:
    def __init__(self, folder, **sections):
        self.project = Project(FolderStore(str(folder)), "shelf")
        self.recipe = parse_recipe({"name": "shelf", "sources": [{"kind": "folder", "path": "."}]} | sections, "shelf")
        self.prepared = self.project.ledger(pictures_ledger(self.recipe))
        self.relating = Relating(self.project, pictures_ledger(self.recipe), self.recipe)
        self.matches = self.project.ledger(self.relating.matches)

    def add(self, files):
        """Prepares the files and returns their ids."""
        ids, originals = [sha256(data) for data in files], self.project.ledger(ORIGINALS)
        originals.append({"id": key, "data": data} for key, data in zip(ids, files, strict=True))
        for batch in batches(originals.blobs(ids)):
            prepare_batch(batch, self.project, self.recipe)
        return ids

    def clusters(self):
        return self.relating.relations().copies

    def find(self, files):
        """Each file's cluster, and each file's scene."""
        ids = self.add(files)
        found = self.relating.relations()
        return [found.copies.get(key) for key in ids], [found.scenes.get(key) for key in ids]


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
