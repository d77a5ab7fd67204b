"""Converts a saved Keras backbone to OpenVINO's format. Also a program: SOURCE.keras TARGET.xml."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
from keras import ops

from picmill.models.runtime import devices
from picmill.models.runtime.frameworks import OPENVINO_TELEMETRY, in_tensorflow_process, start_openvino


def convert(source: Path, target: Path) -> None:
    # If the host program has imported OpenVINO with its telemetry, converting here would report usage.
    if keras.backend.backend() != "tensorflow" or sys.modules.get(OPENVINO_TELEMETRY):
        in_tensorflow_process(__name__, str(source), str(target))
        return
    import tensorflow as tf

    openvino = start_openvino()
    with devices.building():
        model = keras.saving.load_model(source, compile=False)
    for layer in model.operations:
        if plain := _PLAIN.get(type(layer).__name__):
            layer.call = partial(plain, layer)
    traced = tf.function(lambda pixels: model(pixels, training=False), autograph=False)
    converted = openvino.convert_model(
        traced.get_concrete_function(tf.TensorSpec((1, *model.input_shape[1:]), tf.float32))
    )
    openvino.save_model(converted, target, compress_to_fp16=False)


def _normalisation(layer: Any, x: Any) -> Any:
    centred = x - ops.mean(x, axis=[x.ndim - 1], keepdims=True)
    variance = ops.mean(centred**2, axis=[x.ndim - 1], keepdims=True)
    return centred / ops.sqrt(variance + layer.epsilon) * layer.gamma + layer.beta


def _attention(layer: Any, query: Any, value: Any, **_: Any) -> Any:
    def heads(x: Any, dense: Any, order: tuple[int, ...]) -> Any:
        flat = ops.matmul(x, ops.reshape(dense.kernel, (x.shape[-1], -1))) + ops.reshape(dense.bias, (-1,))
        return ops.transpose(ops.reshape(flat, (1, x.shape[1], layer.num_heads, -1)), order)

    scores = ops.matmul(heads(query, layer.query_dense, (0, 2, 1, 3)), heads(value, layer.key_dense, (0, 2, 3, 1)))
    mixed = ops.matmul(ops.softmax(scores * layer.key_dim**-0.5), heads(value, layer.value_dense, (0, 2, 1, 3)))
    joined = ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (1, query.shape[1], -1))
    return ops.matmul(joined, ops.reshape(layer.output_dense.kernel, (joined.shape[-1], -1))) + layer.output_dense.bias


def _gelu(operation: Any, x: Any) -> Any:
    return ops.gelu(x, approximate=True) if operation.approximate else x * 0.5 * (ops.erf(x / 2**0.5) + 1)


# The layers of vit.py, spelt in the way that OpenVINO recognises and replaces with its own fused kernels.
_PLAIN: dict[str, Callable[..., Any]] = {
    "LayerNormalization": _normalisation,
    "MultiHeadAttention": _attention,
    "Gelu": _gelu,
}


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
