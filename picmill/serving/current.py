"""The model that answers now, and what it has been shown."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from picmill.serving.schema import Share, Unfamiliar

RECENT = 1000  # pictures


class Tally:
    """For the event loop alone."""

    def __init__(self) -> None:
        self._pictures = self._unfamiliar = 0
        self._recent: deque[bool] = deque(maxlen=RECENT)

    def add(self, unfamiliar: bool) -> None:
        self._pictures += 1
        self._unfamiliar += unfamiliar
        self._recent.append(unfamiliar)

    def shares(self) -> Unfamiliar:
        return Unfamiliar(
            overall=_share(self._unfamiliar, self._pictures), recent=_share(sum(self._recent), len(self._recent))
        )


def _share(unfamiliar: int, pictures: int) -> Share:
    return Share(pictures=pictures, unfamiliar=unfamiliar, share=unfamiliar / pictures if pictures else None)


@dataclass(frozen=True)
class Served:
    name: str
    version: str
    classes: Sequence[str]
    predict: Callable[[bytes], Mapping[str, Any]]  # from any thread
    warning: str | None = None
    tally: Tally = field(default_factory=Tally)


@dataclass
class Current:
    """`served` is replaced whole, and a request keeps the one that it has taken."""

    served: Served | None = None
    problem: str | None = None  # why the model that should answer does not
