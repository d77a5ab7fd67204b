"""What a project's pointer holds. This is stored data: changing a field's meaning needs a new format version."""

import time
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field

from picmill.core.item import SIDES, Item

EARLIER_REVIEWS = 100


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


class DatasetRecord(BaseModel):
    version: str
    created: str = Field(default_factory=timestamp)
    recipe: str  # the recipe's version
    items: str  # the items table's object
    glyphs: str | None = None  # the target glyphs' object, so that a worker needs no font
    pictures: str  # the ledger of prepared pictures
    ledgers: list[str]  # every ledger that building it used
    inputs: str | None  # fingerprint of all that went in; None while some input is worth trying again
    found: int = 0
    kept: int = 0
    dropped: dict[str, int] = {}
    splits: dict[str, int] = {}
    classes: dict[str, int] = {}  # kept pictures
    facts: dict[str, Any]  # what a preset needs to know of the data
    notes: list[str]

    def count(self, items: list[Item]) -> None:
        self.found = len(items)
        self.dropped = dict(Counter(item.reason.value for item in items if item.reason).most_common())
        self.splits = {side: sum(item.split == side for item in items) for side in SIDES}
        self.kept = sum(self.splits.values())
        self.classes = dict(sorted(Counter(item.label for item in items if item.kept and item.label).items()))


class Metrics(BaseModel):
    accuracy: float
    interval: tuple[float, float]
    baseline: float
    verdict: str
    sentence: str
    balanced_accuracy: float | None = None  # None for a model that was scored in format 1
    caveats: dict[str, str] = {}  # by kind; the sentence holds them too
    mse: float | None = None
    unfamiliar: int | None = None  # test pictures that the model turns away


class ModelRecord(BaseModel):
    version: str
    created: str = Field(default_factory=timestamp)
    dataset: str
    recipe: str
    title: str
    why: str
    files: dict[str, str]  # the model folder: file name to object
    training: str  # the object with its plan, learning curves and validation figures
    features: str | None = None  # a frozen backbone's ledger
    refit_of: str | None = None  # trained on every split; its metrics are those of this model
    metrics: Metrics | None = None  # None until the test split is scored
    scores: str | None = None  # the object with every metric
    report: str | None = None
    passed: bool | None = None  # the gate's answer
    reason: str | None = None
    judged: str | None = None  # when the gate answered
    judged_in: str | None = None  # the `situation` that it answered for
    withdrawn: str | None = None  # why its score no longer holds
    forgotten: bool = False  # it learnt from pictures that were since forgotten


class State(BaseModel):
    recipe: str | None = None
    recipe_since: float = 0  # 0 if an earlier picmill set it
    datasets: list[DatasetRecord] = []  # newest last
    models: list[ModelRecord] = []
    promoted: list[str] = []  # the current model last; a rollback takes it off
    current_since: str | None = None
    chosen_on: str | None = None  # the newest dataset when the user chose the current model; None if the gate did
    reviews: str | None = None  # the object with review decisions, by picture
    earlier_reviews: list[str] = []  # the objects that it has replaced, by which `copy` tells the newer
    comparison: str | None = None
    damaged: list[str] = []  # keys that the next run mends
    crawl_started: float | None = None  # set while a crawl is unfinished
    losses_accepted: float = 0  # what began to fail before this time no longer holds a build up

    def dataset(self, version: str) -> DatasetRecord | None:
        return next((record for record in self.datasets if record.version == version), None)

    def model(self, version: str) -> ModelRecord | None:
        return next((record for record in self.models if record.version == version), None)

    def current(self) -> ModelRecord | None:
        return self.model(self.promoted[-1]) if self.promoted else None

    def refit(self, version: str) -> ModelRecord | None:
        return next((record for record in self.models if record.refit_of == version), None)

    def in_use(self, version: str) -> bool:
        """Whether `predict` uses this model, or its refit on all the data."""
        current = self.current()
        return current is not None and version in (current.version, current.refit_of)

    def promote(self, version: str, by_user: bool = False) -> None:
        self.promoted = [*(earlier for earlier in self.promoted if earlier != version), version]
        self.current_since = timestamp()
        self.chosen_on = self.datasets[-1].version if by_user and self.datasets else None

    def choice_stands(self) -> bool:
        current = self.current()
        return current is not None and not current.forgotten and self.chosen_on == self.datasets[-1].version

    def withdraw(self, model: ModelRecord, why: str) -> None:
        """With the model that a refit repeats, or its refit, which carry one score."""
        for each in self.models:
            if (each.refit_of or each.version) == (model.refit_of or model.version) and each.metrics:
                each.withdrawn = why
                each.metrics = each.metrics.model_copy(
                    update={"verdict": "inconclusive", "sentence": why, "caveats": {"withdrawn": why}}
                )

    def note_changes(self, recipe: str | None, reviews: str | None) -> None:
        """Given what those two were before a change."""
        if self.recipe != recipe:
            self.recipe_since = time.time()
        if self.reviews != reviews:
            self.note_earlier_reviews(reviews)

    def note_earlier_reviews(self, *names: str | None) -> None:
        self.earlier_reviews = [*dict.fromkeys(filter(None, [*self.earlier_reviews, *names]))][-EARLIER_REVIEWS:]

    def versions(self) -> set[str]:
        return {record.version for record in self.datasets} | {record.version for record in self.models}

    def objects(self) -> set[str]:
        """Every object that the pointer names."""
        names = {self.reviews, self.comparison, self.recipe and recipe_object(self.recipe)}
        for dataset in self.datasets:
            names |= {dataset.items, dataset.glyphs, recipe_object(dataset.recipe)}
        for model in self.models:
            names |= {model.training, model.scores, model.report, recipe_object(model.recipe), *model.files.values()}
        return {name for name in names if name}


def recipe_object(version: str) -> str:
    return f"{version}.json"
