"""A model's answers for files, folders and URLs, and the table, copies and explanations made from them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from picmill.api.models import Opened
from picmill.core import progress
from picmill.core.errors import UserError
from picmill.core.files import folder_names, write_new
from picmill.core.reasons import Unusable
from picmill.core.tables import write_csv
from picmill.core.wording import NONE_OF_THESE, percent
from picmill.inference.explaining import evidence, sheet
from picmill.inference.model import Answer, Answered, Content
from picmill.recipe.crawl import Crawl
from picmill.sources.folder import NOT_PICTURES
from picmill.sources.trees import open_tree
from picmill.training.similar import Similar
from picmill.training.stored_dataset import StoredDataset

log = logging.getLogger(__name__)

_COLUMNS = ("source", "label", "probability", "unfamiliar", "error")


@dataclass(frozen=True)
class Predicting:
    opened: Opened
    output: Path
    csv: Path | None
    sort: Path | None
    explain: Path | None

    def lines(self, paths: Sequence[str]) -> Iterator[Answer]:
        """Files that were asked for are written before this returns. Without any, the answers come as they are made."""
        self._check(paths)
        model, project, record = self.opened.model, self.opened.project, self.opened.record
        if model.about.warning:
            log.warning("%s", model.about.warning)
        crawl = project.recipe(project.dataset(record.dataset).recipe).crawl if project and record else Crawl()
        written = [folder for folder in (self.sort, self.explain) if folder]
        answers = model.answers(_sources(paths, crawl, written), self.output)
        if not (written or self.csv):
            return (found.line for found in answers)
        lines = []
        with progress.step("Predicting") as advance:
            for found in answers:
                lines.append(found.line | self._written(found) if "label" in found.line else found.line)
                advance(1)
        if self.csv:
            self.csv.parent.mkdir(parents=True, exist_ok=True)
            write_csv(self.csv, list(map(_row, lines)))
        return iter(lines)

    def _check(self, paths: Sequence[str]) -> None:
        for path in paths:
            if not _is_url(path) and not Path(path).exists():
                raise UserError(f"There is no file or folder {path}. Give files, folders or http(s) URLs.")
        for folder in filter(None, (self.sort, self.explain)):
            if folder.exists() and not folder.is_dir():
                raise UserError(f"{folder} is a file. Name a folder for the pictures.")
        if self.csv and self.csv.exists() and not _is_earlier_table(self.csv):
            raise UserError(f"{self.csv} exists and is not an earlier table of answers. Choose another name.")

    def _written(self, found: Answered) -> Answer:
        line, more = found.line, Answer()
        name = Path(unquote(urlsplit(line["source"]).path) if _is_url(line["source"]) else line["source"]).name
        if self.sort:
            folder = self.sort / self._folders[NONE_OF_THESE if line["unfamiliar"] else line["label"]]
            data = found.content.read_bytes() if isinstance(found.content, Path) else found.content
            assert isinstance(data, bytes)
            more["copy"] = str(write_new(folder, name, data))
        if self.explain:
            marked = evidence(self.opened.model.predictor, found.picture, line["label"])
            title = f"{line['label']} {percent(line['probabilities'][line['label']])}"
            title = f"{NONE_OF_THESE} (nearest: {title})" if line["unfamiliar"] else title
            more["region"], shown = marked.region, []
            if self._similar:
                stored, similar = self._similar
                items = similar.to(found.features, 4)
                pictures = stored.pictures([item.picture or "" for item in items])
                more["similar"] = [{"id": item.id, "label": item.label, "source": item.source} for item in items]
                shown = [(item.label or "", pictures[item.picture or ""]) for item in items]
            page = sheet(marked, title, shown)
            more["explanation"] = str(write_new(self.explain, f"{Path(name).stem}.explained.png", page))
        return more

    @cached_property
    def _folders(self) -> dict[str, str]:
        return folder_names([*self.opened.model.classes, NONE_OF_THESE])

    @cached_property
    def _similar(self) -> tuple[StoredDataset, Similar] | None:
        project, record = self.opened.project, self.opened.record
        if not (project and record):
            return None
        stored = StoredDataset(project, project.dataset(record.dataset))
        return stored, Similar(stored, record, self.opened.model.predictor)


def _row(line: Answer) -> dict[str, object]:
    chances = line.get("probabilities", {})
    row: dict[str, object] = {column: line.get(column) for column in _COLUMNS}
    row["probability"] = chances.get(line.get("label", ""))
    if "face" in line:
        row["face"] = " ".join(map(str, line["face"]))
    return row | {f"p({name})": chance for name, chance in chances.items()}


def _is_earlier_table(file: Path) -> bool:
    if not file.is_file():
        return not file.is_dir()  # such as /dev/stdout
    with file.open("rb") as opened:
        start = opened.read(200)
    return not start or start.startswith(",".join(f'"{column}"' for column in _COLUMNS).encode())


def _is_url(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def _sources(paths: Sequence[str], crawl: Crawl, written: Sequence[Path]) -> Iterator[tuple[str, Content]]:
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
            # What an earlier call wrote inside the folder is not asked about again.
            inside = [out for out in written if Path(path).resolve() in out.resolve().parents]
            skipped = [Path(path, out.resolve().relative_to(Path(path).resolve())) for out in inside]
            files = [file for file in files if not any(map(file.is_relative_to, skipped))]
            if not files:
                raise UserError(f"There are no pictures in {path}.")
            yield from ((str(file), file) for file in files)
        else:
            yield path, Path(path)
