"""Training, prediction and export. Knows nothing of the store or of Prefect.

The modules that other packages use (plan, hardware, features, training, glyphs, predictor, export) import Keras only
on the paths that need it.
"""

import os
import sys

# The frameworks read these when they are imported, so they are set before any module here can import one.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
if os.environ.get("KERAS_BACKEND") == "jax":
    # Tuning a kernel for each shape of matrix product takes minutes, and cuBLAS is about as fast.
    os.environ.setdefault("XLA_FLAGS", "--xla_gpu_enable_triton_gemm=false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# OpenVINO reports usage through this package, and falls back to a stub when importing it fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
