"""Starting Keras: quietly in this process, or on TensorFlow in another."""

import importlib
import os
import re
import subprocess
import sys
import tempfile
import threading

from picmill.core.errors import RunError

_NOTICE = re.compile(rb"(WARNING: All log messages before absl|[IWE]0000 00:00:).*\n")
_importing = threading.Lock()


def start_keras() -> None:
    """Call before importing a module that imports Keras.

    TensorFlow writes notices to standard error before it reads its log level. They are filtered out here, and whatever
    else arrives there meanwhile is passed on.
    """
    with _importing:
        if "keras" in sys.modules:
            return
        with tempfile.TemporaryFile() as caught:
            real = os.dup(2)
            os.dup2(caught.fileno(), 2)
            try:
                importlib.import_module("keras")
            finally:
                os.dup2(real, 2)
                os.close(real)
                caught.seek(0)
                os.write(2, _NOTICE.sub(b"", caught.read()))


def in_tensorflow_process(module: str, *arguments: str) -> None:
    """Every converter starts from a TensorFlow graph, and a process can have only one Keras backend."""
    environment = os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"}
    done = subprocess.run(
        [sys.executable, "-P", "-m", module, *arguments], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        raise RunError(f"The model could not be converted: {reason[:300]}")
