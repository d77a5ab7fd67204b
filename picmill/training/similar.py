"""The training pictures that a model finds most like a given one, and the reasons that a report gives for a mistake."""

from functools import cached_property

import numpy as np
from PIL import Image

from picmill.core.item import Item
from picmill.evaluation.predictions import Predictions
from picmill.inference.explaining import evidence
from picmill.models.heads.familiar import some_of_each
from picmill.models.predictor import Predictor
from picmill.report.page import Explain
from picmill.store.records import ModelRecord
from picmill.targets.classes import Outputs
from picmill.training.stored_dataset import PictureStream, StoredDataset

_MOST_STORED, _MOST_COMPUTED = 20_000, 2_000  # pictures searched, when their features are in the store and when not


class Similar:
    """Finds none for a model of faces, where it would be a way to look a person up."""

    def __init__(self, stored: StoredDataset, model: ModelRecord, predictor: Predictor) -> None:
        self._stored, self._model, self._predictor = stored, model, predictor

    def to(self, features: np.ndarray | None, count: int) -> list[Item]:
        if features is None or self._stored.dataset.facts["faces"] or not self._searched[0]:
            return []
        items, centre, points = self._searched
        return [items[row] for row in np.argsort(points @ (centre - features), kind="stable")[:count]]

    @cached_property
    def _searched(self) -> tuple[list[Item], np.ndarray, np.ndarray]:
        items, ledger = self._stored.learnt_by(self._model), self._model.features
        if not items:
            return [], np.zeros(0), np.zeros(0)
        rows = self._stored.project.ledger(ledger).rows() if ledger else {}
        in_store = all(item.picture in rows for item in items)
        labels = np.array([item.label or "" for item in items])
        items = [items[row] for row in some_of_each(labels, _MOST_STORED if in_store else _MOST_COMPUTED)]
        if ledger and in_store:
            points = self._stored.features(ledger, items)
        else:
            points = np.asarray(self._predictor.predict(PictureStream(self._stored, items), exact=False).features)
        centre = points.mean(axis=0)
        points -= centre
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
        return items, centre, points


def explainer(
    predictor: Predictor, similar: Similar | None, shown: StoredDataset, answers: Predictions, outputs: Outputs
) -> Explain:
    """For a report on a model's answers for pictures of `shown`."""

    def explain(row: int) -> tuple[Image.Image, list[Item]]:
        (picture,) = shown.pictures([answers.items[row].picture or ""]).values()
        marked = evidence(predictor, picture, answers.classes[answers.guess[row]], quick=True).marked(200)
        return marked, similar.to(outputs.features[row], 2) if similar and outputs.features is not None else []

    return explain
