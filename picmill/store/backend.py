"""The few operations that picmill asks of a folder or a bucket."""

import json
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

from picmill.core.errors import RunError, StoreChanged, UserError
from picmill.store.access import Access
from picmill.store.receipts import new_receipt, overrun, take_receipts, with_receipt

FORMAT = 2
FORMAT_KEY = "picmill.json"


class Missing(StoreChanged):
    def __str__(self) -> str:
        return f"The store lacks {self.args[0]}. Run `picmill verify`; the next run then rebuilds what it can."


class Unreachable(RunError):
    """The server gave no usable answer for longer than an outage is waited out."""


class Store(ABC):
    url: str
    access: Access | None = None

    @abstractmethod
    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """The object, or its bytes from `span[0]` up to `span[1]`. Raises Missing."""

    @abstractmethod
    def put(self, key: str, data: bytes) -> None:
        """Write the whole object or nothing."""

    @abstractmethod
    def sizes(self, prefix: str) -> dict[str, int]:
        """Every object under the folder `prefix`, with its size."""

    @abstractmethod
    def folders(self, prefix: str) -> list[str]:
        """The names of the folders directly under `prefix`."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove the object if it is there."""

    @abstractmethod
    def get_tagged(self, key: str) -> tuple[bytes, str] | None:
        """A pointer and the tag that `put_if` takes, or None."""

    @abstractmethod
    def put_if(self, key: str, data: bytes, tag: str | None) -> bool | None:
        """Write only if the object still has `tag` (None: does not exist). Returns None if a lost reply hides which."""

    def sweep(self, prefix: str) -> None:  # noqa: B027 - S3 never shows a half-written object
        """Remove what writers that were killed left half-written."""

    def page_link(self, key: str, seconds: int) -> str | None:
        """An address at which a browser shows the object as HTML for so long, if the store has a server."""
        return None

    def read_pointer(self, key: str) -> Any:
        return self._read_pointer(key)[0]

    def update_pointer(self, key: str, change: Callable[[Any], Any]) -> Any:
        """Apply `change` to a JSON pointer (None if absent) exactly once, without losing another writer's update.

        `change` may be called again on a newer value. Only a dict has room for receipts, so a change to anything
        else must be idempotent. If nothing changes, nothing is written.
        """
        receipt = new_receipt()
        value, receipts, tag = self._read_pointer(key)
        while True:
            before = _encode(value)
            changed = change(value)
            if _encode(changed) == before:
                return changed
            self._before_pointer_write()
            earlier = receipts
            try:
                written = self.put_if(key, _encode(with_receipt(changed, earlier, receipt)), tag)
                if written:
                    return changed
                time.sleep(random.uniform(0, 0.05))
                value, receipts, tag = self._read_pointer(key)
            except Unreachable as error:
                raise Unreachable(f"{error} The last change to {key} may have taken effect.") from None
            if receipt in receipts:
                return changed
            if written is None and overrun(earlier, receipts):
                raise RunError(
                    f"The reply to a write of {self.url}/{key} was lost, and too many others have written since to "
                    "tell whether it took effect. It was not repeated. See `picmill status` before you run again."
                )

    def _before_pointer_write(self) -> None:  # noqa: B027 - a folder's lock needs no check
        """Raise if `put_if` cannot be trusted."""

    def _read_pointer(self, key: str) -> tuple[Any, list[str], str | None]:
        data, tag = self.get_tagged(key) or (b"null", None)
        try:
            value = json.loads(data)
        except ValueError:
            raise StoreChanged(
                f"{self.url}/{key} is damaged and cannot be derived. Restore it from a backup."
            ) from None
        return value, take_receipts(value), tag

    def check_format(self) -> int:
        """The store's format, or 0 if it is none yet. One written by a newer picmill is refused."""
        return self._format(self.read_pointer(FORMAT_KEY))

    def _format(self, marker: Any) -> int:
        if marker and marker["format"] > FORMAT:
            raise UserError(
                f"The store {self.url} has format {marker['format']}, and this picmill reads up to {FORMAT}. "
                "Nothing was changed. Upgrade picmill."
            )
        return marker["format"] if marker else 0

    def create(self) -> None:
        """Mark the store as of this format before writing to it, so that an older picmill leaves it alone."""
        self.update_pointer(FORMAT_KEY, lambda marker: (marker or {}) | {"format": max(FORMAT, self._format(marker))})

    def __reduce__(self) -> tuple[Any, ...]:
        return connection, (type(self), *filter(None, (self.url, self.access)))


def _encode(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=1).encode()


@cache
def connection(kind: Callable[..., Store], *address: object) -> Store:
    """One for each address in a process."""
    return kind(*address)
