"""Writes a model in each export format, and runs what it wrote. Needs Keras on TensorFlow.

As a program (MODEL_FOLDER TARGET), it reads inputs.npz beside TARGET and writes the export's outputs.npy there.
"""

import base64
import json
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from picmill.models.card import BACKBONE, FEATURES, HEAD, NETWORK, Card
from picmill.models.export.packing import ABOUT, PACKED, packed
from picmill.models.networks.architectures import for_any_size
from picmill.models.runtime.devices import load, with_features

Run = Callable[[np.ndarray], Any]


def write(folder: Path, target: Path) -> Run:
    """Returns a function that runs the written file, loaded again, on a batch of one picture."""
    card = Card.read(folder)
    writers = {".keras": _keras, ".onnx": _onnx, ".tflite": _tflite, "": _saved_model}
    return writers[target.suffix](_whole(folder, card), folder, target)


def _whole(folder: Path, card: Card) -> keras.Model:
    if not card.backbone:
        return load(folder / NETWORK)
    backbone = load(folder / BACKBONE)
    pixels = keras.Input(backbone.input_shape[1:])
    dense = keras.layers.Dense(len(card.classes), "softmax", name="head")
    with np.load(folder / HEAD) as head:
        centre = keras.layers.Rescaling(1.0, (-head["mean"]).tolist())
        network = keras.Model(
            pixels, dense(centre(keras.layers.Identity(name=FEATURES)(backbone(pixels)))), name="network"
        )
        dense.set_weights([head["kernel"], head["bias"]])
    return for_any_size(network)


def _about(folder: Path) -> str:
    card = Card.read(folder)
    return json.dumps({"classes": card.classes, "task": card.plan.task, "size": card.plan.size}, ensure_ascii=False)


def _append(target: Path, name: str, data: str | bytes) -> None:
    with zipfile.ZipFile(target, "a") as archive:
        archive.writestr(name, data)


def _keras(model: keras.Model, folder: Path, target: Path) -> Run:
    model.save(target)
    _append(target, ABOUT, _about(folder))
    _append(target, PACKED, packed(folder, Card.read(folder)))
    return keras.saving.load_model(target)


def _saved_model(model: keras.Model, folder: Path, target: Path) -> Run:
    model.export(target, verbose=False)
    (target / "assets.extra").mkdir()
    (target / "assets.extra" / ABOUT).write_text(_about(folder), "utf-8")
    loaded = tf.saved_model.load(target)
    return lambda batch: loaded.serve(batch)


def _onnx(model: keras.Model, folder: Path, target: Path) -> Run:
    """Neither this converter nor LiteRT's has the antialiased resize, so both take pictures at the network's size."""
    import onnx
    import onnxruntime
    import tf2onnx
    from tf2onnx.handler import tf_op

    @tf_op("Erfc")
    class Erfc:
        """TensorFlow's exact GELU uses Erfc, which ONNX lacks and tf2onnx would leave in the graph."""

        @classmethod
        def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
            one = graph.make_const(f"{node.name}/one", np.ones((), np.float32))
            erf = graph.make_node("Erf", [node.input[0]])
            node.type = "Sub"
            graph.replace_inputs(node, [one.output[0], erf.output[0]])

    network = with_features(model.get_layer("network"))
    signature = [tf.TensorSpec(network.input_shape, tf.float32, name="pictures")]
    function = tf.function(lambda pictures: network(pictures, training=False), signature, autograph=False)
    converted, _ = tf2onnx.convert.from_function(function, signature, opset=17)
    graph, features = converted.graph, None
    if len(graph.output) > 1:  # Other programs get one output. picmill asks for the features by name.
        features = graph.output.pop().name
        for node in [node for node in graph.node if node.op_type == "Identity" and node.output[0] == features]:
            if not any(features in other.input for other in graph.node):
                graph.node.remove(node)
                features = node.input[0]
    files = packed(folder, Card.read(folder).model_copy(update={"features": features}))
    onnx.helper.set_model_props(converted, {ABOUT: _about(folder), PACKED: base64.b64encode(files).decode()})
    onnx.save(converted, target)
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(target, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {"pictures": batch})[0]


def _tflite(model: keras.Model, folder: Path, target: Path) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    network = model.get_layer("network")
    signature = [tf.TensorSpec((1, *network.input_shape[1:]), tf.float32, name="pictures")]
    # Keras would allow TensorFlow's operations too, which a plain LiteRT interpreter lacks.
    network.export(target, "litert", False, signature, target_spec={"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS]})
    _append(target, ABOUT, _about(folder))  # A zip archive after the model is LiteRT's own way to carry labels.
    run = Interpreter(str(target)).get_signature_runner("serving_default")
    return lambda batch: run(pictures=batch)["output_0"]


def main(folder: Path, target: Path) -> None:
    run = write(folder, target)
    with np.load(target.with_name("inputs.npz")) as inputs:
        np.save(target.with_name("outputs.npy"), [np.asarray(run(inputs[name][None]))[0] for name in inputs.files])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
