"""DINOv2-small (Oquab et al. 2023), with its matrix products in 8-bit integers."""

from collections.abc import Mapping

import numpy as np

from bigclust.images.encoders.graph import PIXELS, OnnxGraph, quantised
from bigclust.images.encoders.preparation import IMAGENET_DEVIATION, IMAGENET_MEAN

_PATCH, _WIDTH, _HEADS, _LAYERS = 14, 384, 6, 12
_EPSILON = 1e-6


def build(weights: Mapping[str, np.ndarray], side: int) -> bytes:
    """A graph from pixels to the last layer's tokens, the class token first."""
    graph = OnnxGraph((1, side, side, 3))
    add = graph.add

    def linear(x: str, name: str, gain: np.ndarray | None = None) -> str:
        matrix, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        if gain is not None:
            matrix, bias = matrix * gain[:, None], bias * gain
        whole, scales = quantised(matrix)
        zeros = np.zeros(len(whole), np.int8)
        return add("com.microsoft.DynamicQuantizeMatMul", x, whole.T.copy(), scales, zeros, bias)

    def normalised(x: str, name: str) -> str:
        return add(
            "LayerNormalization", x, weights[f"{name}.weight"], weights[f"{name}.bias"], epsilon=_EPSILON
        )

    x = _tokens(graph, weights, side // _PATCH)
    for layer in (f"encoder.layer.{number}" for number in range(_LAYERS)):
        y = normalised(x, f"{layer}.norm1")
        parts = [linear(y, f"{layer}.attention.attention.{part}") for part in ("query", "key", "value")]
        y = add("com.microsoft.MultiHeadAttention", *parts, num_heads=_HEADS)
        x = add(
            "Add", x, linear(y, f"{layer}.attention.output.dense", weights[f"{layer}.layer_scale1.lambda1"])
        )
        y = add("Gelu", linear(normalised(x, f"{layer}.norm2"), f"{layer}.mlp.fc1"))
        x = add("Add", x, linear(y, f"{layer}.mlp.fc2", weights[f"{layer}.layer_scale2.lambda1"]))
    return graph.serialised(normalised(x, "layernorm"))


def _tokens(graph: OnnxGraph, weights: Mapping[str, np.ndarray], patches: int) -> str:
    add, projection = graph.add, "embeddings.patch_embeddings.projection"
    x = add("Div", add("Sub", add("Cast", PIXELS, to=1), IMAGENET_MEAN), IMAGENET_DEVIATION)
    x = add("Transpose", x, perm=[0, 3, 1, 2])
    x = add("Conv", x, weights[f"{projection}.weight"], weights[f"{projection}.bias"], strides=[_PATCH] * 2)
    positions = weights["embeddings.position_embeddings"][0]
    trained = round((len(positions) - 1) ** 0.5)
    grid = positions[1:].T.reshape(1, _WIDTH, trained, trained)
    x = add(
        "Add", x, add("Resize", grid, "", "", np.array([1, _WIDTH, patches, patches], np.int64), mode="cubic")
    )
    x = add("Transpose", add("Reshape", x, np.array([1, _WIDTH, -1], np.int64)), perm=[0, 2, 1])
    return add("Concat", weights["embeddings.cls_token"] + positions[0], x, axis=1)
