"""Keeping up with the model that should answer. A new one is made ready on the side, and then takes the old's place."""

import gc
import logging
import time
import weakref
from collections.abc import Callable
from dataclasses import replace

from picmill.core.errors import PicmillError
from picmill.serving.current import Current, Served

log = logging.getLogger(__name__)

RETRY_SECONDS = 15  # for a model that failed to load


class Follower:
    def __init__(self, look: Callable[[], object], load: Callable[[], Served]) -> None:
        """`look` is cheap, and its result changes whenever that of `load` would."""
        self.current = Current()
        self._look, self._load = look, load
        self._loaded: object = None
        self._failed: tuple[object, float] = None, 0.0
        self._retired: list[weakref.ref[Served]] = []

    def start(self) -> None:
        """Raises if there is no model to serve."""
        self._take_up(self._look())

    def check(self) -> None:
        """Whatever goes wrong, the model in use goes on answering."""
        self._collect()
        wanted = None
        try:
            wanted = self._look()
            if wanted != self._loaded:
                if wanted == self._failed[0] and time.monotonic() < self._failed[1]:
                    return
                served = self._take_up(wanted)
                log.info("Now serving model %s of %s.", served.version, served.name)
            self.current.problem = None
        except Exception as error:
            problem = str(error) if isinstance(error, PicmillError) else f"{type(error).__name__}: {error}."
            if not self.current.problem or wanted != self._failed[0]:
                old = self.current.served
                log.warning("%s %s", problem, f"Model {old.version} goes on serving." if old else "Waiting for it.")
            self.current.problem, self._failed = problem, (wanted, time.monotonic() + RETRY_SECONDS)

    def close(self) -> None:
        self.current.served = None
        gc.collect()

    def _take_up(self, wanted: object) -> Served:
        new, old = self._load(), self.current.served
        if old:
            self._retired.append(weakref.ref(old))
            new = replace(new, tally=old.tally) if new.version == old.version else new
        self.current.served, self._loaded = new, wanted
        if new.warning:
            log.warning("%s", new.warning)
        return new

    def _collect(self) -> None:
        """A network is part of a cycle, and large for its few objects: Python would not soon free it unasked."""
        in_use = [each for each in self._retired if each()]
        if len(in_use) < len(self._retired):
            gc.collect()
        self._retired = in_use
