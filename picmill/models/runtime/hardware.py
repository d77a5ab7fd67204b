"""What this machine can compute with."""

import os
from functools import cache
from pathlib import Path

from picmill.models.runtime.frameworks import start_keras

# The second is how WSL exposes a GPU.
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")


@cache
def gpus() -> int:
    """The number of GPUs that Keras' backend can use."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not any(Path(file).exists() for file in _DRIVER_FILES):
        return 0
    start_keras()
    import keras

    try:
        return len(keras.distribution.list_devices("gpu"))
    except RuntimeError:  # How JAX says that it has none.
        return 0


def bfloat16() -> bool:
    """Whether bfloat16 is allowed, and faster than float32 on the device that does the work."""
    return _allowed() and _gpu_has_bfloat16() if gpus() else cpu_has_bfloat16()


def cpu_has_bfloat16() -> bool:
    return _allowed() and "_bf16" in _cpu_flags()


@cache
def _cpu_flags() -> str:
    file = Path("/proc/cpuinfo")
    return file.read_text() if file.exists() else ""


def _allowed() -> bool:
    return os.environ.get("PICMILL_BFLOAT16") != "0"


@cache
def _gpu_has_bfloat16() -> bool:
    """True from compute capability 8, which Keras has no way to ask for."""
    import keras

    if keras.backend.backend() == "jax":
        import jax

        return float(jax.devices()[0].compute_capability) >= 8
    import tensorflow as tf

    details = tf.config.experimental.get_device_details(tf.config.list_physical_devices("GPU")[0])
    return bool(details.get("compute_capability", (0, 0)) >= (8, 0))
