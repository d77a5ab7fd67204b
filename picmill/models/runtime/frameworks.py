"""Starting Keras and OpenVINO: quietly, with no telemetry, and leaving the host program's environment as it was."""

import importlib.util
import os
import random
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from tempfile import TemporaryFile
from types import ModuleType

import numpy as np

from picmill.core.errors import RunError
from picmill.core.host import variables

OPENVINO_TELEMETRY = "openvino_telemetry"
_NOTICE = re.compile(rb"(WARNING: All log messages before absl|[IWE]0000 00:00:).*\n")
_SET_ON_IMPORT = (
    *("TF2_BEHAVIOR", "TF_FORCE_GPU_ALLOW_GROWTH", "ENABLE_RUNTIME_UPTIME_TELEMETRY"),
    *("TPU_ML_PLATFORM", "TPU_ML_PLATFORM_VERSION", "LD_LIBRARY_PATH"),
)
_DEFAULTS = {"TF_CPP_MIN_LOG_LEVEL": "3", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
# Tuning a kernel for each shape of matrix product takes minutes, and cuBLAS is about as fast.
_JAX_DEFAULTS = _DEFAULTS | {"XLA_FLAGS": "--xla_gpu_enable_triton_gemm=false"}
_drawing = threading.RLock()


@contextmanager
def own_generators() -> Iterator[None]:
    """Lends Python's and NumPy's generators, which Keras seeds and draws from, to one thread. Then puts them back."""
    with _drawing:
        in_python, in_numpy = random.getstate(), np.random.get_state()
        try:
            yield
        finally:
            random.setstate(in_python)
            np.random.set_state(in_numpy)


@cache
def start_keras() -> None:
    """Call before importing a module that imports Keras.

    TensorFlow writes notices to standard error before it reads its log level. They are filtered out here, and whatever
    else arrives there meanwhile is passed on.
    """
    defaults = _JAX_DEFAULTS if os.environ.get("KERAS_BACKEND") == "jax" else _DEFAULTS
    unset = {name: value for name, value in defaults.items() if name not in os.environ}
    with own_generators(), variables(unset, also_restore=[*defaults, *_SET_ON_IMPORT]), TemporaryFile() as caught:
        real = os.dup(2)
        os.dup2(caught.fileno(), 2)
        try:
            import keras

            if importlib.util.find_spec("tensorflow"):  # on JAX, keras-hub would otherwise import it later
                import tensorflow as tf

                with suppress(RuntimeError):  # The host program has started the GPUs in its own way.
                    for gpu in tf.config.list_physical_devices("GPU"):
                        tf.config.experimental.set_memory_growth(gpu, True)
            keras.ops.ones(2)  # JAX reads its variables when it first compiles.
        finally:
            os.dup2(real, 2)
            os.close(real)
            caught.seek(0)
            os.write(2, _NOTICE.sub(b"", caught.read()))


def start_openvino() -> ModuleType:
    """OpenVINO takes a stub for its telemetry package if that cannot be imported when OpenVINO itself is."""
    sys.modules.setdefault(OPENVINO_TELEMETRY, None)  # type: ignore[arg-type]
    try:
        return importlib.import_module("openvino")
    finally:
        if not sys.modules.get(OPENVINO_TELEMETRY):
            sys.modules.pop(OPENVINO_TELEMETRY, None)


def in_tensorflow_process(module: str, *arguments: str) -> None:
    """Every converter starts from a TensorFlow graph, and a process can have only one Keras backend."""
    environment = _DEFAULTS | os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"}
    done = subprocess.run(
        [sys.executable, "-P", "-m", module, *arguments], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        raise RunError(f"The model could not be converted: {reason[:300]}")
