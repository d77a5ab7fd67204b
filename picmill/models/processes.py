"""Work that needs a process of its own."""

import os
import subprocess
import sys

from picmill.errors import RunError


def in_tensorflow_process(module: str, *arguments: str) -> None:
    """Every converter starts from a TensorFlow graph, and a process can have only one Keras backend."""
    environment = os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"}
    done = subprocess.run(
        [sys.executable, "-P", "-m", module, *arguments], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        raise RunError(f"The model could not be converted: {reason[:300]}")
