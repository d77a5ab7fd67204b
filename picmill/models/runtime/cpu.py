"""Running a network on the CPU through OpenVINO, for any number of threads."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from picmill.core.machine import cores
from picmill.core.workers import on_threads
from picmill.images.arrays import Picture, Reader
from picmill.models.runtime import hardware
from picmill.models.runtime.frameworks import start_openvino

_CROWDED_SECONDS = 1  # after two calls have overlapped, more are expected to


class CpuNetwork:
    """A picture at a time on each core: as fast as batches, and no picture's result depends on another.

    A picture that comes alone gets all the cores.
    """

    def __init__(self, compile: Callable[[Any, dict[str, Any]], Any]) -> None:
        """`compile` takes an OpenVINO core and its settings."""
        self._compile = compile
        self._compiled: dict[tuple[str, bool], tuple[Any, list[Any]]] = {}  # each with its idle requests
        self._compiling, self._turn = threading.Lock(), threading.Lock()
        self._calls: list[None] = []
        self._crowded_until = 0.0

    def run(self, pictures: Sequence[Picture], read: Reader, exact: bool) -> list[np.ndarray]:
        """Each of the network's outputs, with a row for each picture."""
        if len(pictures) > 1:
            with self._turn:  # one such call fills the machine
                wide = len(pictures) >= cores()
                one = partial(self._one, self.loaded(exact, wide), pictures, read)
                rows = list(on_threads(one, range(len(pictures)), cores() if wide else 1))
        else:
            self._calls.append(None)
            try:
                if len(self._calls) > 1:
                    self._crowded_until = time.monotonic() + _CROWDED_SECONDS
                rows = [self._one(self.loaded(exact, time.monotonic() < self._crowded_until), pictures, read, 0)]
            finally:
                self._calls.pop()
        return [np.stack(output) for output in zip(*rows, strict=True)]

    @staticmethod
    def _one(loaded: tuple[Any, list[Any]], pictures: Sequence[Picture], read: Reader, row: int) -> list[np.ndarray]:
        (compiled, idle), request = loaded, None
        with suppress(IndexError):
            request = idle.pop()
        request = request or compiled.create_infer_request()
        outputs = request.infer(read(pictures[row])[None].astype(np.float32, copy=False))
        idle.append(request)
        return [output[0] for output in outputs.to_tuple()]

    def loaded(self, exact: bool, side_by_side: bool) -> tuple[Any, list[Any]]:
        key = "bf16" if not exact and hardware.cpu_has_bfloat16() else "f32", side_by_side
        if key not in self._compiled:
            with self._compiling:
                self._compiled[key] = self._compiled.get(key) or (self._new(*key), [])
        return self._compiled[key]

    def _new(self, precision: str, side_by_side: bool) -> Any:
        openvino = start_openvino()
        _ = openvino.Tensor(openvino.Type.f32, [1]).data  # its first use deadlocks if two threads make it at once
        settings = {
            "INFERENCE_PRECISION_HINT": precision,
            "NUM_STREAMS": cores() if side_by_side else 1,
            "INFERENCE_NUM_THREADS": cores(),
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,
        }
        return self._compile(openvino.Core(), settings)
