"""Answers for new pictures, decoded and cropped exactly as the model's training pictures were."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypedDict, cast, overload

import numpy as np
from PIL import Image

from picmill.core.errors import UserError
from picmill.core.reasons import Reason, Unusable
from picmill.core.workers import on_threads
from picmill.images.arrays import Still
from picmill.images.decode import MAX_BYTES
from picmill.images.prepare import Preparer, Seen
from picmill.inference.folder import About
from picmill.models.predictor import Predictor

AT_ONCE = 256

Given = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray
Content = Path | bytes | Image.Image | Unusable


class Answer(TypedDict, total=False):
    """It has `label`, `probabilities` and `unfamiliar`, or else `error`. docs/predicting.md explains the keys."""

    source: str
    label: str
    probabilities: dict[str, float]
    unfamiliar: bool | None
    face: list[int]
    other_faces: list["Answer"]
    glyph: str
    warning: str
    error: str
    copy: str
    explanation: str
    region: list[float]
    similar: list[dict[str, str | None]]


@dataclass(frozen=True)
class Answered:
    """An answer, with what it was made from."""

    line: Answer
    number: int  # of its source
    content: Content
    picture: Still = b""  # as the model saw it
    features: np.ndarray | None = None


class Model:
    """Everything between a picture and its answer. Safe to share between threads."""

    def __init__(self, fill: Callable[[Path], None]) -> None:
        """`fill` writes a whole model into an empty folder, which lasts as long as this object does."""
        # glibc keeps freed memory up to twice the largest block that it has seen freed. Without this it would return
        # each picture's arrays to the system, and fetching new pages takes a sixth of a fast model's time.
        np.empty(16 << 20, np.uint8)
        self._scratch = tempfile.TemporaryDirectory(prefix="picmill-")
        self.folder = Path(self._scratch.name)
        fill(self.folder)
        self.about = About.read(self.folder)
        self.predictor = Predictor(self.folder)
        self.name, self.version, self.classes = self.about.name, self.about.version, self.predictor.classes
        self._preparer = self.about.preparer(self.folder)

    def __repr__(self) -> str:
        return f"<picmill model {self.version} of {self.name}, with {len(self.classes)} classes>"

    def warm_up(self) -> None:
        """Loads the network now, and not at the first picture."""
        self.predictor.predict([np.zeros((self.predictor.plan.size,) * 2 + (3,), np.float32)])

    @overload
    def predict(self, picture: list[Any] | tuple[Any, ...], *, output: str | Path | None = None) -> list[Answer]: ...
    @overload
    def predict(self, picture: Given, *, output: str | Path | None = None) -> Answer: ...
    def predict(self, picture: Any, *, output: str | Path | None = None) -> Answer | list[Answer]:
        """The answer for a path, bytes, a binary file, a PIL image or a uint8 array; for a list of them, a list.

        A picture that cannot be used gets an `error`. A glyph model writes its drawings to `output`, or else gives
        them as `data:` addresses.
        """
        several = isinstance(picture, list | tuple)
        lines: dict[int, Answer] = {}
        for found in self.answers(map(_named, picture if several else [picture]), Path(output) if output else None):
            if (first := lines.setdefault(found.number, found.line)) is not found.line:
                first.setdefault("other_faces", []).append(found.line)
        return list(lines.values()) if several else lines[0]

    def answers(self, sources: Iterable[tuple[str, Content]], output: Path | None) -> Iterator[Answered]:
        """One for each source or, where the model keeps every face, for each face."""
        numbered, prepare = enumerate(sources), partial(_prepared, self._preparer)
        about = Answer(warning=self.about.warning) if self.about.warning else Answer()
        with self.predictor.target.writing(output) as write:
            while chunk := list(islice(numbered, AT_ONCE)):
                contents = [content for _, (_, content) in chunk]
                results = list(on_threads(prepare, contents) if len(chunk) > 1 else map(prepare, contents))
                pictures = [picture for found in results if isinstance(found, list) for picture in found]
                rows = self._lines(pictures)
                for (number, (source, content)), found in zip(chunk, results, strict=True):
                    if isinstance(found, Unusable):
                        error = Answer(source=source, error=f"{found.reason.value}: {found}")
                        yield Answered(error | about, number, content)
                        continue
                    for seen, (line, exported, features) in zip(found, rows, strict=False):
                        line = Answer(source=source) | line | cast(Answer, write(source, seen.picture, exported))
                        yield Answered(line | about, number, content, seen.picture, features)

    def _lines(self, pictures: Sequence[Seen]) -> Iterator[tuple[Answer, np.ndarray, np.ndarray | None]]:
        outputs = self.predictor.predict([seen.picture for seen in pictures])
        for row, (seen, chances) in enumerate(zip(pictures, outputs.probabilities, strict=True)):
            line = Answer(
                label=self.classes[int(chances.argmax())],
                probabilities=dict(zip(self.classes, chances.tolist(), strict=True)),
                unfamiliar=None if outputs.unfamiliar is None else bool(outputs.unfamiliar[row]),
            )
            if seen.face:
                line["face"] = seen.face
            yield line, outputs.exported[row], None if outputs.features is None else outputs.features[row]


def _prepared(ready: Preparer, content: Content) -> list[Seen] | Unusable:
    try:
        if isinstance(content, Path):
            with content.open("rb") as file:
                content = file.read(min(content.stat().st_size or MAX_BYTES, MAX_BYTES) + 1)
        return content if isinstance(content, Unusable) else ready.seen(content)
    except OSError as error:
        return Unusable(Reason.UNREACHABLE, error.strerror or "")
    except Unusable as error:
        return Unusable(error.reason, error.detail)  # without the traceback, which holds the file and its decoder


def _named(picture: Given) -> tuple[str, Content]:
    if isinstance(picture, str | os.PathLike):
        if not Path(picture).exists() or Path(picture).is_dir():
            raise UserError(
                f"There is no file {os.fspath(picture)[:200]}. For folders and URLs, use `picmill.predict`."
            )
        return os.fspath(picture), Path(picture)
    if isinstance(picture, bytes | bytearray | memoryview):
        return "bytes", bytes(picture)
    if isinstance(picture, Image.Image):
        return str(getattr(picture, "filename", "") or "image"), picture
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.ndim not in (2, 3) or picture.shape[2:] not in ((), (1,), (3,), (4,)):
            raise UserError(
                f"An array must be uint8 of the shape (height, width, 3), in RGB. This one is {picture.dtype} of the "
                f"shape {picture.shape}. Give several pictures as a list."
            )
        return "array", Image.fromarray(picture[..., 0] if picture.shape[2:] == (1,) else picture)
    if hasattr(picture, "read") and isinstance(picture.read(0), bytes):
        return str(getattr(picture, "name", "file")), picture.read(MAX_BYTES + 1)
    raise UserError(
        f"A {type(picture).__name__} is no picture. Give a path, bytes, a file that is open in binary mode, "
        "a PIL image or a uint8 array, or a list of them."
    )
