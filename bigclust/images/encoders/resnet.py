"""ResNet-18 (He et al. 2016) to the end of its third stage, in 8-bit integers.

These stages respond to texture, where the fourth has learnt ImageNet's objects. Each activation's
range is read off its batch normalisation (Nagel et al. 2019), so no images are needed to calibrate.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bigclust.images.encoders.graph import PIXELS, OnnxGraph, quantised
from bigclust.images.encoders.preparation import IMAGENET_DEVIATION, IMAGENET_MEAN, MIDDLE_GREY

_EPSILON = 1e-5
_DEVIATIONS = 5  # Activations beyond so many are clipped. More would coarsen the rest.
_ONE = np.float32(1)


class _Tensor(NamedTuple):
    """Channel c stands for `units[c] * scale * (stored - zero)`."""

    name: str
    scale: np.float32
    zero: np.uint8
    units: np.ndarray


def build(weights: Mapping[str, np.ndarray], side: int, channels: int) -> bytes:
    """A graph from two pictures to the second stage's 128 maps and the third's 256, channels last."""
    return _Builder(weights, side, channels).network()


class _Builder:
    def __init__(self, weights: Mapping[str, np.ndarray], side: int, channels: int) -> None:
        self._weights, self._side, self._channels = weights, side, channels
        self._graph = OnnxGraph((2, side, side, channels))

    def network(self) -> bytes:
        add, outputs = self._graph.add, []
        x = _Tensor(self._in_squares(PIXELS), _ONE, np.uint8(MIDDLE_GREY), 1 / IMAGENET_DEVIATION)
        for stage in (1, 2, 3):
            entry = "bn1" if stage == 1 else f"layer{stage}.0.downsample.1"
            units = self._units(entry, f"layer{stage}.0.bn2", f"layer{stage}.1.bn2")
            if stage == 1:
                x = self._convolution(x, "conv1", "bn1", 2, units, rectified=True)
                x = x._replace(name=add("MaxPool", x.name, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
            x = self._block(x, f"layer{stage}.0", 1 if stage == 1 else 2, units)
            x = self._block(x, f"layer{stage}.1", 1, units)
            if stage > 1:
                maps = add("Cast", add("Transpose", x.name, perm=[0, 2, 3, 1]), to=1)
                outputs.append(add("Mul", maps, x.units))
        return self._graph.serialised(*outputs)

    def _in_squares(self, pixels: str) -> str:
        """Space to depth: 2 x 2 pixels become one, as the fast kernels need channels in fours."""
        add, half, channels = self._graph.add, self._side // 2, self._channels
        rows = add("Reshape", pixels, np.array([-1, 2, half, 2 * channels], np.int64))
        squares = add("Transpose", rows, perm=[0, 2, 1, 3])
        squares = add("Reshape", squares, np.array([-1, half, half, 4 * channels], np.int64))
        return add("Transpose", squares, perm=[0, 3, 1, 2])

    def _block(self, x: _Tensor, name: str, stride: int, units: np.ndarray) -> _Tensor:
        inner = self._units(f"{name}.bn1")
        y = self._convolution(x, f"{name}.conv1", f"{name}.bn1", stride, inner, rectified=True)
        y = self._convolution(y, f"{name}.conv2", f"{name}.bn2", 1, units)
        if stride > 1:
            x = self._convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", stride, units)
        total = self._graph.add("com.microsoft.QLinearAdd", *x[:3], *y[:3], _ONE, np.uint8(0))
        return _Tensor(total, _ONE, np.uint8(0), units)

    def _convolution(
        self, x: _Tensor, name: str, norm: str, stride: int, units: np.ndarray, rectified: bool = False
    ) -> _Tensor:
        """With its batch normalisation folded in. A zero point of 0 clips as a ReLU does."""
        gamma, beta, mean, variance = (
            self._weights[f"{norm}.{part}"].astype(float)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gamma / np.sqrt(variance + _EPSILON)
        kernel = (
            self._weights[f"{name}.weight"] * (gain / units)[:, None, None, None] * x.units[:, None, None]
        )
        bias = (beta - gain * mean) / units
        if name == "conv1":
            bias += (kernel * (MIDDLE_GREY - IMAGENET_MEAN)[:, None, None]).sum(axis=(1, 2, 3))
            if self._channels == 1:  # Red, green and blue are equal.
                kernel = kernel.sum(axis=1, keepdims=True)
        whole, scales = quantised(kernel, bias)
        pads = [kernel.shape[-1] // 2] * 4
        if name == "conv1":  # The same sums, over squares of pixels.
            whole = np.pad(whole, [(0, 0), (0, 0), (1, 0), (1, 0)]).reshape(64, -1, 4, 2, 4, 2)
            whole, stride, pads = whole.transpose(0, 3, 5, 1, 2, 4).reshape(64, -1, 4, 4), 1, [2, 2, 1, 1]
        scale, zero = _ONE, np.uint8(0)
        if not rectified:
            reach = (np.abs(beta) + _DEVIATIONS * np.abs(gamma)) / units
            scale, zero = np.float32(reach.max() / 127), np.uint8(128)
        output = self._graph.add(
            "QLinearConv",
            *(*x[:3], whole, scales, np.zeros(len(whole), np.int8), scale, zero),
            np.rint(bias / scales).astype(np.int32),
            strides=[stride] * 2,
            pads=pads,
        )
        return _Tensor(output, scale, zero, units)

    def _units(self, *norms: str) -> np.ndarray:
        """The step of each channel of the rectified sum of these normalisations.

        Halfway between one step for all and each channel's own, which shares the rounding error between the
        activations and the next weights.
        """
        mean = sum(self._weights[f"{norm}.bias"].astype(float) for norm in norms)
        deviation = np.sqrt(sum(self._weights[f"{norm}.weight"].astype(float) ** 2 for norm in norms))
        reach = np.maximum(mean, 0) + _DEVIATIONS * deviation
        return (np.sqrt(reach.max() * np.maximum(reach, reach.max() / 100)) / 255).astype(np.float32)
