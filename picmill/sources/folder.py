"""Pictures whose folders give their class, split and group."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from picmill.core.errors import UserError
from picmill.core.input import Input
from picmill.core.reasons import Reason
from picmill.recipe.sources import Folder
from picmill.sources.listing import Context
from picmill.sources.naming import Namer, split_named
from picmill.sources.trees import Parts, open_tree

# Dropped unread, so that documents and films beside the pictures never enter the store. Any other file is judged
# by its bytes.
NOT_PICTURES = (
    *(".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".html", ".htm", ".log", ".ini"),
    *(".pdf", ".doc", ".docx", ".xls", ".xlsx", ".xmp", ".aae", ".py", ".ipynb", ".sh", ".parquet", ".npy", ".npz"),
    *(".mp4", ".mov", ".avi", ".mkv", ".webm", ".mp3", ".wav", ".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"),
    *(".keras", ".h5", ".pt", ".onnx", ".mat"),
)
NOT_GROUPS = {"images", "imgs", "img", "photos", "pictures"}


@dataclass(frozen=True)
class Layout:
    wrappers: int  # folders at the top that only hold the rest
    split_at: int | None  # below those: 0 for split/class, 1 for class/split

    def read(self, folders: Parts) -> dict[str, str | None]:
        rest = list(folders[self.wrappers :])
        split = None
        if self.split_at is not None and len(rest) > self.split_at:
            name = rest.pop(self.split_at)
            split = split_named(name)
            if split and rest[:1] == [name] and self.split_at == 0 and name.lower() != "train":
                rest.pop(0)  # an archive unpacked into a folder of its own name
        rest[1:] = [name for name in rest[1:] if name.lower() not in NOT_GROUPS]
        label, group = (*rest, None, None)[:2]
        return {"label": label, "group": group, "split": split}


def list_inputs(source: Folder, context: Context) -> Iterator[Input]:
    with open_tree(source.path, source.encoding) as tree:
        folders = set()
        for parts, file in tree:
            if parts[-1].lower().endswith(NOT_PICTURES):
                file.reason, file.detail = Reason.NOT_IMAGE, "judged by its name"
            else:
                folders.add(parts[:-1])
        if not folders:
            raise UserError(f"{source.path} holds no pictures. Put them in one folder per class, as in cats/1.jpg.")
        layout = find_layout(folders, archive=Path(source.path).is_file())
        if layout.split_at == 0:
            _note_other_folders(folders, layout, source, context)
        meanings = {each: layout.read(each) | ({} if source.groups else {"group": None}) for each in folders}
        namer = Namer(source)
        for parts, file in tree:
            if file.reason is Reason.NOT_IMAGE:
                yield Input(source=file.source, key=file.key, reason=file.reason, detail=file.detail)
            else:
                yield file.as_input(namer.names("/".join(parts), file.source, **meanings[parts[:-1]]))
        namer.finish(context, source.path)


def find_layout(folders: set[Parts], archive: bool) -> Layout:
    """`folders` are those that hold pictures."""
    folders = folders - {()}
    shared = 0
    while True:
        if _are_splits({parts[shared:] for parts in folders if len(parts) > shared}):
            # cats/train/1.jpg is one class, and data/train/cats/1.jpg is not.
            one_class = shared and all(len(parts) <= shared + 1 for parts in folders)
            return Layout(shared - 1, 1) if one_class else Layout(shared, 0)
        deeper = any(len(parts) > shared + 1 for parts in folders)
        if not deeper or len({parts[: shared + 1] for parts in folders}) != 1:
            break
        shared += 1
    # An archive is usually made of one folder. On a disk, one folder is one class.
    wrappers = shared if archive else 0
    second = {parts[wrappers + 1] for parts in folders if len(parts) > wrappers + 1}
    return Layout(wrappers, 1 if second and all(map(split_named, second)) else None)


def _are_splits(folders: set[Parts]) -> bool:
    """Beside car/ and bus/, train/ is a class, unless it alone has folders inside."""
    sides = {split_named(parts[0]) for parts in folders}
    by_depth = all(bool(split_named(parts[0])) == (len(parts) > 1) for parts in folders)
    return bool(sides - {None}) and (None not in sides or len(sides) > 2 or by_depth)


def _note_other_folders(folders: set[Parts], layout: Layout, source: Folder, context: Context) -> None:
    tops = {parts[layout.wrappers] for parts in folders if len(parts) > layout.wrappers}
    if others := sorted(name for name in tops if not split_named(name)):
        context.notes.append(
            f"In {source.path}, {', '.join(others[:5])} lies beside the split folders and names no split. "
            "The folders inside it are read as classes."
        )
