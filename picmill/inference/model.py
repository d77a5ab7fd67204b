"""Answers for new pictures, decoded and cropped exactly as the model's training pictures were."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypedDict, cast

from picmill.core.machine import cores
from picmill.core.reasons import Reason, Unusable
from picmill.images.decode import MAX_BYTES
from picmill.images.prepare import Prepared, Preparer
from picmill.models.predictor import Predictor

AT_ONCE = 256

Content = Path | bytes | Unusable


class Answer(TypedDict, total=False):
    """It has `label` and `probabilities`, or else `error`."""

    source: str
    label: str
    probabilities: dict[str, float]
    face: list[int]
    glyph: str
    warning: str
    error: str


@dataclass(frozen=True)
class Model:
    preparer: Preparer
    predictor: Predictor

    def answers(self, sources: Iterable[tuple[str, Content]], output: Path) -> Iterator[Answer]:
        """A target whose answers are files writes them to `output`."""
        classes, sources = self.predictor.classes, iter(sources)
        with self.predictor.target.writing(output) as write, ThreadPoolExecutor(cores()) as pool:
            while chunk := list(islice(sources, AT_ONCE)):
                results = list(pool.map(partial(_prepared, self.preparer), (content for _, content in chunk)))
                pictures = [picture.data for found in results if isinstance(found, list) for picture in found]
                outputs = self.predictor.predict(pictures)
                rows = zip(outputs.probabilities, outputs.exported, strict=True)
                for (source, _), found in zip(chunk, results, strict=True):
                    if isinstance(found, Unusable):
                        yield Answer(source=source, error=f"{found.reason.value}: {found}")
                        continue
                    for picture, (chances, exported) in zip(found, rows, strict=False):
                        line = Answer(source=source, label=classes[int(chances.argmax())])
                        line["probabilities"] = dict(zip(classes, chances.tolist(), strict=True))
                        if picture.face:
                            line["face"] = picture.face
                        yield line | cast(Answer, write(source, picture.data, exported))


def _prepared(ready: Preparer, content: Content) -> list[Prepared] | Unusable:
    try:
        if isinstance(content, Path):
            with content.open("rb") as file:
                content = file.read(min(content.stat().st_size or MAX_BYTES, MAX_BYTES) + 1)
        return content if isinstance(content, Unusable) else ready.prepare(content)
    except OSError as error:
        return Unusable(Reason.UNREACHABLE, error.strerror or "")
    except Unusable as error:
        return Unusable(error.reason, error.detail)  # without the traceback, which holds the file and its decoder
