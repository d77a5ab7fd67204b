"""A frozen backbone's features: through OpenVINO on a CPU, and through Keras on a GPU.

The cache holds each backbone as a Keras file, named by the plan, and its OpenVINO form, named by that file's content.
Once both are there, nothing on the CPU's path imports Keras.
"""

import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from picmill.core import machine
from picmill.core.hashing import fingerprint
from picmill.core.workers import on_threads
from picmill.images.arrays import exact_square, in_steady_batches, square
from picmill.models.backbones import weights
from picmill.models.backbones.decoders import batches_from_processes
from picmill.models.card import BACKBONE
from picmill.models.plan import Plan
from picmill.models.runtime import hardware
from picmill.models.runtime.frameworks import start_keras, start_openvino

# Starting a GPU takes longer than a CPU needs for this many pictures.
_WORTH_A_GPU = 128
_GPU_BATCH = 256

_lock = threading.Lock()
_extractors: dict[Path, "Extractor"] = {}


def extractor(plan: Plan) -> "Extractor":
    folder = machine.made_once(machine.cache_folder("backbones") / plan.features_key, partial(_save_backbone, plan))
    return extractor_of(folder / BACKBONE, (folder / "sha256").read_text(), plan.size)


def preload(plan: Plan) -> None:
    """Loads a backbone that this machine has run before, on a core that would be idle while a run starts."""
    if plan.method == "frozen" and machine.is_whole(machine.cache_folder("backbones") / plan.features_key):
        threading.Thread(target=extractor(plan).preload).start()


def extractor_of(file: Path, digest: str, size: int) -> "Extractor":
    """For the backbone saved in `file`, whose SHA-256 is `digest`."""
    converted = machine.cache_folder("openvino") / digest
    with _lock:
        known = _extractors.get(converted)
        if not (known and known.file.exists() and known.file.stat().st_size == file.stat().st_size):
            _extractors[converted] = Extractor(file, digest, size, converted)
        return _extractors[converted]


class Extractor:
    def __init__(self, file: Path, digest: str, size: int, converted: Path) -> None:
        self.file, self.digest, self._size, self._converted = file, digest, size, converted
        # One call already fills the machine, so callers take turns.
        self._turn = threading.Lock()
        self._on_cpu: dict[tuple[str, bool], Any] = {}
        self._on_gpu: dict[bool, Callable[[np.ndarray], np.ndarray]] = {}

    def embed(self, pictures: Sequence[bytes], exact: bool) -> np.ndarray:
        """float32[pictures, features]. Unless `exact`, it may be computed in 16 bits."""
        if not len(pictures):
            return np.zeros((0, 0), np.float32)
        read = partial(exact_square if exact else square, size=self._size)
        with self._turn:
            if (self._on_gpu or len(pictures) >= _WORTH_A_GPU) and hardware.gpus():
                return self._embed_on_gpu(pictures, read, exact)
            return self._embed_on_cpu(pictures, read, exact)

    def _embed_on_cpu(self, pictures: Sequence[bytes], read: Callable[[bytes], np.ndarray], exact: bool) -> np.ndarray:
        """A picture at a time on each core: as fast as batches, and no picture's result depends on another."""
        side_by_side = len(pictures) >= machine.cores()
        compiled = self._loaded(exact, side_by_side)
        mine = threading.local()

        def one(row: int) -> np.ndarray:
            if not hasattr(mine, "request"):
                mine.request = compiled.create_infer_request()
            return np.array(mine.request.infer(read(pictures[row])[None].astype(np.float32, copy=False))[0][0])

        return np.stack(list(on_threads(one, range(len(pictures)), machine.cores() if side_by_side else 1)))

    def preload(self) -> None:
        if machine.is_whole(self._converted):
            with self._turn:
                for exact in (False, True):
                    self._loaded(exact, side_by_side=True)

    def _loaded(self, exact: bool, side_by_side: bool) -> Any:
        precision = "bf16" if not exact and hardware.cpu_has_bfloat16() else "f32"
        if (precision, side_by_side) not in self._on_cpu:
            self._on_cpu[precision, side_by_side] = self._compiled(precision, side_by_side)
        return self._on_cpu[precision, side_by_side]

    def _compiled(self, precision: str, side_by_side: bool) -> Any:
        openvino = start_openvino()
        _ = openvino.Tensor(openvino.Type.f32, [1]).data  # its first use deadlocks if two threads make it at once
        core = openvino.Core()
        model = machine.made_once(self._converted, self._convert) / "model.xml"
        settings = {
            "INFERENCE_PRECISION_HINT": precision,
            "NUM_STREAMS": machine.cores() if side_by_side else 1,
            "INFERENCE_NUM_THREADS": machine.cores(),
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,
        }

        def compiled(cache: Path) -> Any:
            return core.compile_model(model, "CPU", settings | {"CACHE_DIR": str(cache)})

        # Loading a compiled model takes a fraction of the time of compiling it.
        this_machine = core.get_property("CPU", "FULL_DEVICE_NAME"), openvino.get_version()
        return compiled(machine.made_once(self._converted / fingerprint(settings, this_machine), compiled))

    def _convert(self, folder: Path) -> None:
        start_keras()
        from picmill.models.backbones.conversion import convert

        convert(self.file, folder / "model.xml")

    def _embed_on_gpu(self, pictures: Sequence[bytes], read: Callable[[bytes], np.ndarray], exact: bool) -> np.ndarray:
        from picmill.models.runtime import devices

        if exact not in self._on_gpu:
            self._on_gpu[exact] = devices.runner(self.file, exact, "float32" if exact else "uint8")
        return in_steady_batches(self._on_gpu[exact], batches_from_processes(pictures, read, _GPU_BATCH), _GPU_BATCH)


def _save_backbone(plan: Plan, folder: Path) -> None:
    weights.ensure_fetched(plan.pinned_network)
    start_keras()
    from picmill.models.backbones import building as backbones
    from picmill.models.runtime import devices

    with devices.building():
        backbones.frozen_backbone(plan.pinned_network, plan.size).save(folder / BACKBONE)
    with (folder / BACKBONE).open("rb") as file:
        (folder / "sha256").write_text(hashlib.file_digest(file, "sha256").hexdigest())


def place_backbone(plan: Plan, folder: Path) -> str:
    """Puts the plan's backbone into a model's folder, and returns its SHA-256."""
    source, target = extractor(plan), folder / BACKBONE
    target.unlink(missing_ok=True)
    try:
        os.link(source.file, target)
    except OSError:
        shutil.copyfile(source.file, target)
    return source.digest
