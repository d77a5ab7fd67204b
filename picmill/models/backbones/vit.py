"""DINOv2 and SigLIP, built from stock Keras layers and filled from their publishers' weight files.

keras-hub has no converter for SigLIP's file, and its DINOv2 resamples the position embeddings with another cubic
kernel than the original's each time it is loaded. These give the originals' outputs, and load with Keras alone.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras import layers, ops

Weights = Callable[[str], np.ndarray]


def _shape(config: dict[str, Any]) -> tuple[int, int, set[int]]:
    """The number of blocks and of heads, and the taps.

    The mean tokens after a tap's block join a frozen network's features: they hold texture that the last block drops.
    """
    # transformers leaves a setting out of config.json when it has its default value.
    depth, heads = config.get("num_hidden_layers", 12), config.get("num_attention_heads", 12)
    return depth, heads, {round(depth * 2 / 3), round(depth * 5 / 6)}


def dinov2(pixels: Any, weights: Weights, config: dict[str, Any], frozen: bool) -> Any:
    """The class token and the mean patch token; if frozen, the taps and two middles too. `pixels` are normalised."""
    positions = weights("embeddings.position_embeddings")[0]
    first = weights("embeddings.cls_token")[0] + positions[:1]
    x = _embedded(pixels, weights, "embeddings.patch_embeddings.projection", positions[1:], first)
    depth, heads, tapped = _shape(config)
    taps = []
    for block in range(depth):
        at = f"encoder.layer.{block}"
        inner = [f"{at}.attention.attention.{part}" for part in ("query", "key", "value")]
        scales = [weights(f"{at}.layer_scale{half}.lambda1") for half in (1, 2)]
        # Folding the scales into the weights saves time, but would change the size of an optimizer's steps.
        folded = scales if frozen else [1, 1]
        y = _norm(x, weights, f"{at}.norm1")
        y = _attention(y, weights, heads, inner, f"{at}.attention.output.dense", folded[0])
        x = x + (y if frozen else _scaled(y, scales[0]))
        y = _mlp(_norm(x, weights, f"{at}.norm2"), weights, f"{at}.mlp", "gelu", folded[1])
        x = x + (y if frozen else _scaled(y, scales[1]))
        if frozen and block + 1 in tapped:
            taps.append(layers.LayerNormalization(epsilon=1e-6)(x))
    x = _norm(x, weights, "layernorm")
    class_token = layers.Flatten()(layers.Cropping1D((0, x.shape[1] - 1))(x))
    middles = [_mean_middle(tokens) for tokens in (x, taps[-1])] if frozen else []
    return layers.Concatenate()([class_token, *map(_mean_patch, (x, *taps)), *middles])


def siglip(pixels: Any, all_weights: Weights, config: dict[str, Any], frozen: bool) -> Any:
    """The pooled embedding, then the taps. `pixels` are normalised."""

    def weights(name: str) -> np.ndarray:
        return all_weights(f"vision_model.{name}")

    x = _embedded(pixels, weights, "embeddings.patch_embedding", weights("embeddings.position_embedding.weight"))
    depth, heads, tapped = _shape(config.get("vision_config", config))
    taps = []
    for block in range(depth):
        at = f"encoder.layers.{block}"
        inner = [f"{at}.self_attn.{part}_proj" for part in "qkv"]
        x = x + _attention(_norm(x, weights, f"{at}.layer_norm1"), weights, heads, inner, f"{at}.self_attn.out_proj")
        x = x + _mlp(_norm(x, weights, f"{at}.layer_norm2"), weights, f"{at}.mlp", "tanh")
        if frozen and block + 1 in tapped:
            taps.append(layers.GlobalAveragePooling1D()(layers.LayerNormalization(epsilon=1e-6)(x)))
    x = _probed(_norm(x, weights, "post_layernorm"), weights, heads)
    x = x + _mlp(_norm(x, weights, "head.layernorm"), weights, "head.mlp", "tanh")
    return layers.Concatenate()([x, *taps]) if taps else x


def filled(layer: Any, values: list[np.ndarray], *inputs: Any) -> Any:
    outputs = layer(*inputs)
    layer.set_weights([value.reshape(weight.shape) for value, weight in zip(values, layer.weights, strict=True)])
    return outputs


def _linear(x: Any, weights: Weights, name: str, scale: Any = 1) -> Any:
    kernel, bias = weights(f"{name}.weight").T * scale, weights(f"{name}.bias") * scale
    return filled(layers.Dense(len(bias), kernel_initializer="zeros"), [kernel, bias], x)


def _norm(x: Any, weights: Weights, name: str) -> Any:
    return filled(layers.LayerNormalization(epsilon=1e-6), [weights(f"{name}.weight"), weights(f"{name}.bias")], x)


def _scaled(x: Any, scale: np.ndarray) -> Any:
    return filled(layers.EinsumDense("abc,c->abc", x.shape[1:]), [scale], x)


def _mean_patch(x: Any) -> Any:
    return layers.GlobalAveragePooling1D()(layers.Cropping1D((1, 0))(x))


def _mean_middle(x: Any) -> Any:
    """The mean of the patches in the middle of the picture, where its subject usually is."""
    grid = round((x.shape[1] - 1) ** 0.5)
    patches = layers.Reshape((grid, grid, x.shape[-1]))(layers.Cropping1D((1, 0))(x))
    return layers.GlobalAveragePooling2D()(layers.Cropping2D((grid + 1) // 4)(patches))


def _mlp(x: Any, weights: Weights, name: str, gelu: str, scale: Any = 1) -> Any:
    x = ops.gelu(_linear(x, weights, f"{name}.fc1"), approximate=gelu == "tanh")
    return _linear(x, weights, f"{name}.fc2", scale)


def _attention(x: Any, weights: Weights, heads: int, inner: list[str], outer: str, scale: Any = 1) -> Any:
    values = [value for name in inner for value in (weights(f"{name}.weight").T, weights(f"{name}.bias"))]
    values += [weights(f"{outer}.weight").T * scale, weights(f"{outer}.bias") * scale]
    layer = layers.MultiHeadAttention(heads, x.shape[-1] // heads, kernel_initializer="zeros")
    return filled(layer, values, x, x)


def _probed(x: Any, weights: Weights, heads: int) -> Any:
    """Attention from one learnt query, which is here the bias of a query projection that is fed zeros."""
    kernels = np.split(weights("head.attention.in_proj_weight").T, 3, axis=1)
    biases = np.split(weights("head.attention.in_proj_bias"), 3)
    query = weights("head.probe")[0, 0] @ kernels[0] + biases[0]
    values = [np.zeros_like(query), query, kernels[1], biases[1], kernels[2], biases[2]]
    values += [weights("head.attention.out_proj.weight").T, weights("head.attention.out_proj.bias")]
    zeros = ops.mean(x, axis=(1, 2), keepdims=True) * 0
    layer = layers.MultiHeadAttention(heads, x.shape[-1] // heads, output_shape=x.shape[-1])
    return layers.Flatten()(filled(layer, values, zeros, x))


def _embedded(pixels: Any, weights: Weights, name: str, positions: np.ndarray, first: np.ndarray | None = None) -> Any:
    """Projects patches with a bias for each position. The class token, `first`, is the bias of an empty patch."""
    kernel = weights(f"{name}.weight").transpose(2, 3, 1, 0)
    patch, width = kernel.shape[0], kernel.shape[-1]
    grid = pixels.shape[1] // patch
    x = layers.Permute((1, 3, 2, 4))(layers.Reshape((grid, patch, grid, patch * 3))(pixels))
    x = layers.Reshape((grid * grid, patch * patch * 3))(x)
    bias = _resampled(positions, grid) + weights(f"{name}.bias")
    if first is not None:
        x, bias = layers.ZeroPadding1D((1, 0))(x), np.concatenate([first, bias])
    layer = layers.EinsumDense("abc,cd->abd", (len(bias), width), bias_axes="bd", kernel_initializer="zeros")
    return filled(layer, [kernel, bias], x)


def _resampled(positions: np.ndarray, grid: int) -> np.ndarray:
    """OpenCV's cubic kernel is PyTorch's, which the weights were trained with."""
    from picmill.images.opencv import cv2

    old = round(len(positions) ** 0.5)
    matrix = cv2.resize(np.eye(old, dtype=np.float32), (old, grid), interpolation=cv2.INTER_CUBIC)
    square = positions.reshape(old, old, -1)
    return np.einsum("ai,bj,ijc->abc", matrix, matrix, square, optimize=True).reshape(grid * grid, -1)
