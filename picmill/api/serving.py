"""Serving a project's model, or an exported file, and following it as it changes."""

import io
import logging
import os
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from picmill.api.models import is_export, open_model
from picmill.api.projects import Where, existing
from picmill.core.errors import UserError
from picmill.core.host import one_opencv_thread
from picmill.core.machine import cores
from picmill.inference.model import Model
from picmill.serving.access import TOKEN_VARIABLE, Access
from picmill.serving.current import Served
from picmill.serving.following import Follower
from picmill.serving.server import answering, listen, until_interrupted, url_of
from picmill.store.project import Project
from picmill.store.records import ModelRecord
from picmill.training.files import whole_model

log = logging.getLogger(__name__)

LOOK_SECONDS = 1

Started = dict[str, str | None]


def serve(
    name: str | Path,
    *,
    store: Where = None,
    version: str | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    wait: bool = False,
    ready: Callable[[Started], object] = lambda started: log.info("Serving at %s", started["url"]),
    stop: threading.Event | None = None,
) -> None:
    """Answers for pictures over HTTP, until Ctrl-C, SIGTERM or `stop`. See docs/serving.md.

    `token` defaults to PICMILL_TOKEN. With `wait`, it starts before there is a model. Once the server answers, `ready`
    is given its `url`, `model` and `version`.
    """
    stop = stop or threading.Event()
    access = Access(token or os.environ.get(TOKEN_VARIABLE))
    with until_interrupted(), listen(host, port, access) as listener, one_opencv_thread():
        source = _File(name, version) if is_export(name) else _Promoted(str(name), store, version)
        with closing(Follower(source.look, source.load)) as follower:
            if not wait:
                follower.start()
            with answering(listener, follower.current, access) as running:
                ready(_started(url_of(listener), follower.current.served))
                while not (stop.is_set() or running.done()):
                    follower.check()
                    stop.wait(LOOK_SECONDS)


def _started(url: str, served: Served | None) -> Started:
    return {"url": url, "model": served.name if served else None, "version": served.version if served else None}


class _Promoted:
    """A project's current model or, given a version, that one. Either may gain a warning."""

    def __init__(self, name: str, store: Where, version: str | None) -> None:
        self._name, self._store, self._version = name, store, version
        self._project: Project | None = None

    def _wanted(self) -> tuple[Project, ModelRecord]:
        self._project = self._project or existing(self._name, self._store)
        record = self._project.model(self._version)
        if self._version:
            self._version = record.version  # a later model may start with the same characters
        return self._project, record

    def look(self) -> object:
        record = self._wanted()[1]
        return record.version, record.forgotten, record.metrics and (record.metrics.verdict, record.metrics.sentence)

    def load(self) -> Served:
        return _warm(whole_model(*self._wanted()))


class _File:
    def __init__(self, name: str | Path, version: str | None) -> None:
        self._path, self._version = Path(name).expanduser().absolute(), version

    def look(self) -> object:
        if not self._path.exists():
            raise UserError(f"There is no file {self._path}. Check the path, or write one with `picmill export model`.")
        found = self._path.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns

    def load(self) -> Served:
        return _warm(open_model(self._path, None, self._version).model)


def _warm(model: Model) -> Served:
    """A network is compiled once for a picture that comes alone, and again for pictures side by side."""
    model.warm_up()
    model.predictor.predict([np.zeros((model.predictor.plan.size,) * 2 + (3,), np.float32)] * max(2, cores()))
    sample = io.BytesIO()
    Image.linear_gradient("L").convert("RGB").save(sample, "JPEG")
    model.predict(sample.getvalue())  # loads the decoder, and any face detector
    return Served(model.name, model.version, model.classes, model.predict, model.about.warning)
