"""Converts a saved Keras backbone to OpenVINO's format. Also a program: SOURCE.keras TARGET.xml."""

import sys
from pathlib import Path

import keras

from picmill.models.frameworks import in_tensorflow_process


def convert(source: Path, target: Path) -> None:
    if keras.backend.backend() != "tensorflow":
        in_tensorflow_process(__name__, str(source), str(target))
        return
    import openvino
    import tensorflow as tf

    model = keras.saving.load_model(source, compile=False)
    traced = tf.function(lambda pixels: model(pixels, training=False), autograph=False)
    converted = openvino.convert_model(traced.get_concrete_function(tf.TensorSpec(model.input_shape, tf.float32)))
    openvino.save_model(converted, target, compress_to_fp16=False)


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
