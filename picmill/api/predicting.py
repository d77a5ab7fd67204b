"""Answers for new pictures, decoded and cropped exactly as the model's training pictures were."""

import logging
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from PIL import Image

from picmill.core.errors import UserError
from picmill.core.machine import cores
from picmill.core.reasons import Reason, Unusable
from picmill.dataset.preparing import preparer
from picmill.images.decode import MAX_BYTES
from picmill.images.prepare import Prepared, Preparer
from picmill.recipe.crawl import Crawl
from picmill.sources.folder import NOT_PICTURES
from picmill.sources.trees import open_tree
from picmill.store.project import Project
from picmill.store.records import ModelRecord
from picmill.targets import glyphs
from picmill.training.files import predictor

log = logging.getLogger(__name__)

AT_ONCE = 256
SHEET_PICTURES = 60


def predict_all(project: Project, model: ModelRecord, paths: Sequence[str], output: Path) -> Iterator[dict[str, Any]]:
    for path in paths:
        if not _is_url(path) and not Path(path).exists():
            raise UserError(f"There is no file or folder {path}. Give files, folders or http(s) URLs.")
    doubts = []
    if model.metrics and model.metrics.verdict == "inconclusive":
        doubts.append(model.metrics.sentence)
    if model.forgotten:
        doubts.append("This model was trained on pictures that were since forgotten. `picmill run` replaces it.")
    if doubts:
        log.warning("%s", " ".join(doubts))
    extra = {"warning": " ".join(doubts)} if doubts else {}
    return (line | extra for line in _lines(project, model, paths, output))


def _lines(project: Project, model: ModelRecord, paths: Sequence[str], output: Path) -> Iterator[dict[str, Any]]:
    recipe = project.recipe(project.dataset(model.dataset).recipe)
    prepare, sources, easel = partial(_prepared, preparer(recipe)), _sources(paths, recipe.crawl), _Easel(output)
    with predictor(project, model) as loaded, ThreadPoolExecutor(cores()) as pool:
        while chunk := list(islice(sources, AT_ONCE)):
            results = list(pool.map(prepare, (content for _, content in chunk)))
            pictures = [picture for found in results if isinstance(found, list) for picture in found]
            outputs = loaded.predict([picture.data for picture in pictures])
            rows = iter(range(len(pictures)))
            for (source, _), found in zip(chunk, results, strict=True):
                if isinstance(found, Unusable):
                    yield {"source": source, "error": f"{found.reason.value}: {found}"}
                    continue
                for picture, row in zip(found, rows, strict=False):
                    chances = outputs.probabilities[row]
                    line: dict[str, Any] = {"source": source, "label": loaded.classes[int(chances.argmax())]}
                    line["probabilities"] = dict(zip(loaded.classes, chances.tolist(), strict=True))
                    if picture.face:
                        line["face"] = picture.face
                    if outputs.drawings is not None:
                        line["glyph"] = str(easel.add(source, picture.data, outputs.drawings[row]))
                    yield line
    easel.finish()


def _is_url(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def _sources(paths: Sequence[str], crawl: Crawl) -> Iterator[tuple[str, Path | bytes | Unusable]]:
    client = None
    if urls := [path for path in paths if _is_url(path)]:
        from picmill.web.client import Client

        client = Client(crawl, [urlsplit(url).hostname or "" for url in urls])
    for path in paths:
        if client and _is_url(path):
            try:
                yield path, client.get(path).body
            except Unusable as error:
                yield path, error
        elif Path(path).is_dir():
            with open_tree(path, "utf-8") as tree:
                files = [Path(path, *parts) for parts, _ in tree if not parts[-1].lower().endswith(NOT_PICTURES)]
            if not files:
                raise UserError(f"There are no pictures in {path}.")
            yield from ((str(file), file) for file in files)
        else:
            yield path, Path(path)


def _prepared(ready: Preparer, content: Path | bytes | Unusable) -> list[Prepared] | Unusable:
    try:
        if isinstance(content, Path):
            with content.open("rb") as file:
                content = file.read(min(content.stat().st_size or MAX_BYTES, MAX_BYTES) + 1)
        return content if isinstance(content, Unusable) else ready.prepare(content)
    except OSError as error:
        return Unusable(Reason.UNREACHABLE, error.strerror or "")
    except Unusable as error:
        return Unusable(error.reason, error.detail)  # without the traceback, which holds the file and its decoder


class _Easel:
    """Writes each drawn glyph, dark on light, and a before-and-after sheet of the first of them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: set[str] = set()
        self._shown: list[tuple[bytes, np.ndarray]] = []

    def add(self, source: str, picture: bytes, drawing: np.ndarray) -> Path:
        stem = re.sub(r"[^\w.-]+", "-", Path(source).stem)[:100]
        stem = f"{stem}-{len(self._names)}" if stem in self._names else stem
        self._names.add(stem)
        self._folder.mkdir(parents=True, exist_ok=True)
        path = self._folder / f"{stem}.glyph.png"
        Image.fromarray(np.round(255 * (1 - drawing.clip(0, 1))).astype(np.uint8)).save(path)
        if len(self._shown) < SHEET_PICTURES:
            self._shown.append((picture, drawing))
        return path

    def finish(self) -> None:
        if self._shown:
            pictures, drawings = zip(*self._shown, strict=True)
            glyphs.sheet(pictures, np.array(drawings)).save(self._folder / "before-and-after.png")
            log.info("The glyphs and before-and-after.png are in %s.", self._folder)
