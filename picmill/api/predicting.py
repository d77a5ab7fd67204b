"""A stored model's answers for files, folders and URLs."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from picmill.core.errors import UserError
from picmill.core.reasons import Unusable
from picmill.dataset.preparing import preparer
from picmill.inference.model import Answer, Content, Model
from picmill.recipe.crawl import Crawl
from picmill.sources.folder import NOT_PICTURES
from picmill.sources.trees import open_tree
from picmill.store.project import Project
from picmill.store.records import ModelRecord
from picmill.training.files import predictor

log = logging.getLogger(__name__)


def predict_all(project: Project, model: ModelRecord, paths: Sequence[str], output: Path) -> Iterator[Answer]:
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
    extra = Answer(warning=" ".join(doubts)) if doubts else Answer()

    def answers() -> Iterator[Answer]:
        recipe = project.recipe(project.dataset(model.dataset).recipe)
        with predictor(project, model) as loaded:
            yield from Model(preparer(recipe), loaded).answers(_sources(paths, recipe.crawl), output)

    return (line | extra for line in answers())


def _is_url(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def _sources(paths: Sequence[str], crawl: Crawl) -> Iterator[tuple[str, Content]]:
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
