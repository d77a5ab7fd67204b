"""Puts Keras to work on this machine's devices. With hardware.py, the only training code that names a backend."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from picmill.core.host import shared
from picmill.models.card import FEATURES
from picmill.models.runtime import hardware
from picmill.models.runtime.frameworks import own_generators


def fast_precision() -> str:
    if hardware.bfloat16():
        return "mixed_bfloat16"
    return "mixed_float16" if hardware.gpus() else "float32"


def compiles() -> bool:
    """XLA pays on a GPU. On a CPU, TensorFlow's own kernels are faster."""
    return hardware.gpus() > 0 or keras.backend.backend() == "jax"


@contextmanager
def building(precision: str = "float32", seed: int = 0) -> Iterator[None]:
    """Layers made inside compute in `precision`, and start from weights that the seed fixes."""
    with own_generators():
        before = keras.config.dtype_policy()
        keras.config.set_dtype_policy(precision)
        keras.utils.set_random_seed(seed)
        try:
            yield
        finally:
            keras.config.set_dtype_policy(before)


def spread_over(devices: list[str]) -> AbstractContextManager[Any]:
    """Models made and trained inside divide each batch among the devices."""
    if len(devices) < 2:
        return nullcontext()
    if keras.backend.backend() == "jax":
        return keras.distribution.DataParallel(devices=devices, auto_shard_dataset=False).scope()
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(devices).scope()


def all_gpus() -> list[str]:
    return [f"gpu:{index}" for index in range(hardware.gpus())]


def _full_float32() -> AbstractContextManager[Any]:
    """Recent GPUs round float32 products to 10 bits unless told otherwise; scores must not depend on that."""
    if keras.backend.backend() != "jax":
        return _without_tf32()
    import jax

    return jax.default_matmul_precision("highest")


@shared
def _without_tf32(undo: ExitStack) -> None:
    from tensorflow import config

    switch = config.experimental.enable_tensor_float_32_execution
    undo.callback(switch, config.experimental.tensor_float_32_execution_enabled())
    switch(False)


def _all_layers(model: keras.Model) -> list[keras.Layer]:
    """Keras has no public way to reach the layers inside a layer, such as a block of keras-hub's."""
    return model._flatten_layers()


def load(file: Path) -> keras.Model:
    return with_depthwise(keras.saving.load_model(file, compile=False, safe_mode=True))


def with_depthwise(model: keras.Model) -> keras.Model:
    """Runs a convolution that has a group for each channel as a depthwise one, with the same weights.

    keras-hub's MobileNet has them. TensorFlow runs grouped convolutions only through XLA, which is slow on a CPU and
    which the ONNX converter cannot read.
    """
    for layer in _all_layers(model):
        if isinstance(layer, keras.layers.Conv2D) and layer.filters == layer.groups > 1 == layer.kernel.shape[2]:
            layer.convolution_op = partial(_depthwise, layer)
    return model


def _depthwise(layer: keras.layers.Conv2D, inputs: Any, kernel: Any) -> Any:
    kernel = keras.ops.transpose(kernel, (0, 1, 3, 2))
    return keras.ops.depthwise_conv(inputs, kernel, layer.strides, layer.padding, dilation_rate=layer.dilation_rate)


def with_features(network: keras.Model) -> keras.Model:
    """Gives its outputs, then its features if it names them. The views of a picture are rows, the plain one first."""
    named = [layer.output for layer in network.layers if layer.name == FEATURES]
    return keras.Model(network.input, [network.output, *named])


def runner(file: Path, exact: bool, dtype: str = "float32") -> Callable[[np.ndarray], Any]:
    """Loads a model, to run it on batches of `dtype` pixels: in float32 if `exact`, else in the fastest precision."""
    with building():
        saved = load(file)
        if not exact:
            for layer in _all_layers(saved):
                layer.dtype_policy = fast_precision()
        # A saved classifier resizes first, which XLA cannot compile. The pictures come at the right size.
        saved = with_features(saved if saved.input_shape[1] else saved.get_layer("network"))
        pixels = keras.Input(saved.input_shape[1:], dtype=dtype)
        outputs = keras.tree.flatten(saved(keras.ops.cast(pixels, "float32")))
        model = keras.Model(pixels, [keras.ops.cast(output, "float32") for output in outputs])
    model.jit_compile = compiles()

    def run(batch: np.ndarray) -> Any:
        with _full_float32() if exact and hardware.gpus() else nullcontext():
            return model.predict_on_batch(batch)

    return run
