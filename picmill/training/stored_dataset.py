"""A stored dataset version, in the form that models take it."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np

from picmill.core import progress
from picmill.core.hashing import fingerprint
from picmill.core.item import SIDES, Item, Side
from picmill.models.backbones.features import extractor
from picmill.models.examples import Examples
from picmill.models.plan import Plan
from picmill.models.runtime.hardware import gpus
from picmill.store.ledger import Batch, Spool, batches, read_blobs
from picmill.store.project import Project
from picmill.store.records import DatasetRecord, ModelRecord

EMBED_ROWS = 512
GPU_EMBED_ROWS = 8192  # enough to pay for starting the decoding processes


RunBatches = Callable[..., Iterable[int]]  # runs `embed_batch` on each batch


def in_turn(title: str, batches: list[Batch], **shared: Any) -> Iterator[int]:
    with progress.step(title, sum(map(len, batches))) as advance:
        for batch in batches:
            yield embed_batch(batch, **shared)
            advance(len(batch))


def sides_learnt_by(model: ModelRecord) -> tuple[Side, ...]:
    return SIDES if model.refit_of else ("train", "val")


class PictureStream(Sequence[bytes]):
    """Pictures read one by one from a spool on disk, which is filled on first use."""

    def __init__(self, stored: "StoredDataset", items: Sequence[Item]) -> None:
        self._stored = stored
        self._ids = _ids(items)

    @cached_property
    def _spool(self) -> Spool:
        return Spool(self._stored.project.store, self._stored.ledger.blobs(self._ids))

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, index: int) -> bytes: ...
    @overload
    def __getitem__(self, index: slice) -> list[bytes]: ...
    def __getitem__(self, index: int | slice) -> bytes | list[bytes]:
        if isinstance(index, slice):
            found = self._stored.pictures(self._ids[index])  # a few are not worth filling the spool
            return [found[key] for key in self._ids[index]]
        return self._spool[self._ids[index]]


class StoredDataset:
    def __init__(self, project: Project, dataset: DatasetRecord) -> None:
        self.project = project
        self.dataset = dataset
        self.ledger = project.ledger(dataset.pictures)

    @cached_property
    def items(self) -> list[Item]:
        return self.project.items(self.dataset)

    @cached_property
    def _unit_numbers(self) -> dict[str | None, int]:
        """One numbering for all splits, since a head is fitted on two of them together."""
        units = dict.fromkeys(item.unit for item in self.split("train", "val", "test"))
        return {unit: number for number, unit in enumerate(units)}

    def split(self, *sides: str) -> list[Item]:
        """In an order that depends on content alone, so that one dataset version trains one way."""
        return sorted((item for item in self.items if item.split in sides), key=lambda item: item.id or "")

    def learnt_by(self, model: ModelRecord) -> list[Item]:
        return self.split(*sides_learnt_by(model))

    def pictures(self, ids: Sequence[str]) -> Mapping[str, bytes]:
        return dict(read_blobs(self.project.store, self.ledger.blobs(ids)))

    def features_ledger(self, plan: Plan) -> str:
        return f"features-{fingerprint(self.dataset.pictures, plan.features_key)}"

    def embed(self, plan: Plan, items: Sequence[Item], exact: bool, run: RunBatches = in_turn) -> int:
        """Computes the features that are missing, and counts them. Exact ones are those that `predict` would get."""
        ledger = self.features_ledger(plan)
        done = {key for key, row in self.project.ledger(ledger).rows().items() if row["exact"] or not exact}
        missing = batches(self.ledger.blobs(set(_ids(items)) - done), GPU_EMBED_ROWS if gpus() else EMBED_ROWS)
        title = "Embedding the test split" if exact else "Embedding"
        return sum(run(title, batches=missing, project=self.project, ledger=ledger, plan=plan, exact=exact))

    def features(self, ledger: str, items: Sequence[Item]) -> np.ndarray:
        ids = _ids(items)
        found = dict(read_blobs(self.project.store, self.project.ledger(ledger).blobs(ids)))
        return np.array([np.frombuffer(found[key], np.float32) for key in ids])

    def examples(self, plan: Plan, classes: list[str], items: Sequence[Item]) -> Examples:
        """Pictures of a class that training lacks cannot guide any choice, and are left out."""
        numbers = {name: number for number, name in enumerate(classes)}
        items = [item for item in items if item.label in numbers]
        labels = np.array([numbers[item.label or ""] for item in items], dtype=np.int64)
        units = np.array([self._unit_numbers[item.unit] for item in items], dtype=np.int64)
        features = self.features(self.features_ledger(plan), items) if plan.method == "frozen" and items else None
        return Examples(PictureStream(self, items), labels, units, features)

    def references(self, classes: list[str]) -> np.ndarray | None:
        if not self.dataset.glyphs:
            return None
        with np.load(io.BytesIO(self.project.get(self.dataset.glyphs))) as file:
            return file["glyphs"][np.searchsorted(file["classes"], classes)]


def embed_batch(batch: Batch, project: Project, ledger: str, plan: Plan, exact: bool) -> int:
    ids, pictures = zip(*batch.read(project.store), strict=True)
    features = extractor(plan).embed(pictures, exact).astype(np.float32)
    rows = [{"id": key, "exact": exact, "data": row.tobytes()} for key, row in zip(ids, features, strict=True)]
    project.ledger(ledger).append(rows)
    return len(rows)


def _ids(items: Sequence[Item]) -> list[str]:
    return [item.picture or "" for item in items]
