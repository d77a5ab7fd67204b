"""A frozen backbone's features: through OpenVINO on a CPU, and through Keras on a GPU.

The cache holds each backbone as a Keras file, named by the plan, and its OpenVINO form, named by that file's content.
Once both are there, nothing on the CPU's path imports Keras.
"""

import hashlib
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from picmill.core import machine
from picmill.core.hashing import fingerprint
from picmill.images.arrays import Picture, Reader, exact_square, in_steady_batches, square, unless_read
from picmill.models.backbones import weights
from picmill.models.backbones.decoders import batches_from_processes
from picmill.models.card import BACKBONE, Card
from picmill.models.plan import Plan
from picmill.models.runtime import hardware
from picmill.models.runtime.cpu import CpuNetwork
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


def cached_backbone(card: Card) -> Path | None:
    """This machine's own copy of a model's backbone, if it has one."""
    folder = machine.cache_folder("backbones") / card.plan.features_key
    return folder / BACKBONE if machine.is_whole(folder) and (folder / "sha256").read_text() == card.backbone else None


def extractor_of(file: Path, digest: str, size: int) -> "Extractor":
    """For the backbone saved in `file`, whose SHA-256 is `digest`. Models that share a backbone load it once."""
    converted = machine.cache_folder("openvino") / digest
    with _lock:
        known = _extractors[converted] = _extractors.get(converted) or Extractor(file, digest, size, converted)
        known.file = file  # an earlier model's folder may be gone
        return known


class Extractor:
    def __init__(self, file: Path, digest: str, size: int, converted: Path) -> None:
        self.file, self.digest, self._size, self._converted = file, digest, size, converted
        self._on_cpu = CpuNetwork(self._compiled)
        self._on_gpu: dict[bool, Callable[[np.ndarray], np.ndarray]] = {}
        self._turn = threading.Lock()  # one call fills a GPU

    def embed(self, pictures: Sequence[Picture], exact: bool) -> np.ndarray:
        """float32[pictures, features]. Unless `exact`, it may be computed in 16 bits."""
        if not len(pictures):
            return np.zeros((0, 0), np.float32)
        read = partial(unless_read, partial(exact_square if exact else square, size=self._size))
        if len(pictures) >= (2 if self._on_gpu else _WORTH_A_GPU) and hardware.gpus():
            with self._turn:
                return self._embed_on_gpu(pictures, read, exact)
        return self._on_cpu.run(pictures, read, exact)[0]

    def preload(self) -> None:
        if machine.is_whole(self._converted):
            for exact in (False, True):
                self._on_cpu.loaded(exact, side_by_side=True)

    def _compiled(self, core: Any, settings: dict[str, Any]) -> Any:
        model = machine.made_once(self._converted, self._convert) / "model.xml"

        def compiled(cache: Path) -> Any:
            return core.compile_model(model, "CPU", settings | {"CACHE_DIR": str(cache)})

        # Loading a compiled model takes a fraction of the time of compiling it.
        this_machine = core.get_property("CPU", "FULL_DEVICE_NAME"), start_openvino().get_version()
        return compiled(machine.made_once(self._converted / fingerprint(settings, this_machine), compiled))

    def _convert(self, folder: Path) -> None:
        start_keras()
        from picmill.models.backbones.conversion import convert

        convert(self.file, folder / "model.xml")

    def _embed_on_gpu(self, pictures: Sequence[Picture], read: Reader, exact: bool) -> np.ndarray:
        from picmill.models.runtime import devices

        if exact not in self._on_gpu:
            self._on_gpu[exact] = devices.runner(self.file, exact, "float32" if exact else "uint8")
        batches = batches_from_processes(pictures, read, _GPU_BATCH)
        return in_steady_batches(self._on_gpu[exact], batches, _GPU_BATCH)[0]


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
    source = extractor(plan)
    (folder / BACKBONE).unlink(missing_ok=True)
    machine.link_or_copy(source.file, folder / BACKBONE)
    return source.digest
