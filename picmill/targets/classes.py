"""One class for each picture. It is also the interface for targets: another kind overrides what differs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from picmill.images.arrays import Still, exact_square, square
from picmill.recipe.model import Model

Writer = Callable[[str, Still, np.ndarray], dict[str, Any]]  # source, picture and output to more keys for its answer


@dataclass(frozen=True)
class Outputs:
    probabilities: np.ndarray  # float[pictures, classes]
    exported: np.ndarray  # what an export of the model gives
    features: np.ndarray | None = None  # None for a network that was stored in format 1
    unfamiliar: np.ndarray | None = None  # bool[pictures]; None for any model of format 1


@dataclass(frozen=True)
class Classes:
    network: str
    size: int
    channels: int = 3
    references: np.ndarray | None = None  # what each class is to look like, for a target that draws

    networks: ClassVar[tuple[str, ...]] = ()  # if only some can give this answer: those, the usual one first
    training: ClassVar[dict[str, Any]] = {}  # in place of a preset's settings for training from scratch
    characters: ClassVar[bool] = False  # its pictures are learnt quickly, and must not be mirrored
    resizes: ClassVar[bool] = True  # an export needs nothing done to a picture but resizing
    verb: ClassVar[str] = "name classes"
    score_name: ClassVar[str] = "test accuracy"
    figures: ClassVar[dict[str, tuple[str, str]]] = {}  # the name and the meaning of each of `metrics`

    @staticmethod
    def check(settings: Model, network: str) -> None:
        """Given every recipe, so that it can refuse its own settings in those of another target."""

    @staticmethod
    def references_for(settings: Model, classes: Sequence[str]) -> np.ndarray | None:
        return None

    @staticmethod
    def source_of_references(settings: Model) -> str:
        """A hash of the files that the references come from."""
        return ""

    def read(self, picture: Still) -> np.ndarray:
        """uint8[size, size, channels], for training."""
        return square(picture, self.size, self.channels)

    def read_exactly(self, picture: Still) -> np.ndarray:
        """float32[size, size, 3], for a saved network."""
        return exact_square(picture, self.size)

    def head(self, features: Any, classes: int, initializer: str) -> Any:
        from keras import layers

        return layers.Dense(classes, kernel_initializer=initializer, dtype="float32", name="head")(features)

    def ending(self, outputs: Any, temperature: float) -> Any:
        """The layers that the saved network has after the head."""
        from keras import layers

        return layers.Softmax()(layers.Rescaling(1 / temperature)(outputs))

    def logits(self, outputs: Any) -> Any:
        """From the head's outputs, on the device."""
        return outputs

    def loss(self, labels: Any, outputs: Any) -> Any:
        """`labels` are each picture's weights over the classes."""
        from keras import ops

        return ops.categorical_crossentropy(labels, self.logits(outputs), from_logits=True)

    def scores(self, outputs: np.ndarray, ended: bool = False) -> np.ndarray:
        """What the temperature divides, from the outputs of the head or, if `ended`, of the saved network."""
        return np.log(np.maximum(outputs, 1e-30)) if ended else outputs

    def outputs(self, exported: np.ndarray, temperature: float) -> Outputs:
        return Outputs(exported, exported)

    def metrics(self, outputs: Outputs, truth: np.ndarray) -> dict[str, float]:
        """Besides those of classes. `truth` indexes the references."""
        return {}

    def sheet(self, pictures: Sequence[Still], exported: np.ndarray) -> bytes | None:
        """A PNG for the report."""
        return None

    @contextmanager
    def writing(self, folder: Path | None) -> Iterator[Writer]:
        """For answers that are files. With no folder, they go into the answer itself."""
        yield lambda source, picture, output: {}
