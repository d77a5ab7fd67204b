"""A store in a local folder."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from picmill.core.errors import RunError, UserError
from picmill.core.hashing import sha256
from picmill.store.backend import Missing, Store

UNFINISHED = ".unfinished"


class FolderStore(Store):
    def __init__(self, url: str) -> None:
        self.url = url
        self.root = Path(url)
        if self.root.is_file():
            raise UserError(f"The store {url} is a file. Give --store a folder or an s3:// address.")

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        try:
            with (self.root / key).open("rb") as file:
                if span is None:
                    return file.read()
                file.seek(span[0])
                return file.read(span[1] - span[0])
        except FileNotFoundError:
            raise Missing(key) from None

    def put(self, key: str, data: bytes) -> None:
        path = self.root / key
        draft = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED}")
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def sizes(self, prefix: str) -> dict[str, int]:
        found = {}
        for folder, _, names in os.walk(self.root / prefix):
            base = Path(folder).relative_to(self.root)
            for name in names:
                if not name.startswith("."):
                    with suppress(FileNotFoundError):  # another process deleted it meanwhile
                        found[(base / name).as_posix()] = Path(folder, name).stat().st_size
        return found

    def folders(self, prefix: str) -> list[str]:
        return sorted(path.name for path in (self.root / prefix).glob("*") if path.is_dir())

    def delete(self, key: str) -> None:
        with self._writing():
            (self.root / key).unlink(missing_ok=True)

    def get_tagged(self, key: str) -> tuple[bytes, str] | None:
        try:
            data = self.get(key)
        except Missing:
            return None
        return data, sha256(data)

    def put_if(self, key: str, data: bytes, tag: str | None) -> bool:
        with self._writing():
            self.root.mkdir(parents=True, exist_ok=True)
            with FileLock(self.root / ".lock"):
                found = self.get_tagged(key)
                if (found[1] if found else None) != tag:
                    return False
                self.put(key, data)
                return True

    def sweep(self, prefix: str) -> None:
        for draft in (self.root / prefix).rglob(f".*{UNFINISHED}"):
            draft.unlink(missing_ok=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Cannot write to the store {self.url}: {error.strerror}. "
                "What was stored is intact; free some space or mend the permissions, then run again."
            ) from None
