"""Writing an ONNX graph node by node, since the networks' makers publish only their weights."""

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

PIXELS = "pixels"  # the input: uint8, by images, rows, columns and channels
_OPSETS = {"": 21, "com.microsoft": 1}
_IR_VERSION = 10  # That of opset 21. The onnx package's own may be newer than the runtime reads.
_LARGEST_WEIGHT = 63  # With 7 bits, the 16-bit sums of pairs that AVX2 forms cannot overflow.


class OnnxGraph:
    def __init__(self, shape: tuple[int, int, int, int]) -> None:
        self._input = helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, shape)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: object) -> str:
        """Add a node and return its output's name. An input is such a name, or a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        domain, _, operator = operator.rpartition(".")
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], None, None, domain, **attributes))  # type: ignore[arg-type]
        return output

    def serialised(self, *outputs: str) -> bytes:
        declared = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "encoder", [self._input], declared, self._constants)
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString()

    def _constant(self, value: np.ndarray | np.generic) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def quantised(weights: np.ndarray, bias: np.ndarray | float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, and the scale of each output channel, which is the first axis."""
    largest = np.abs(weights).reshape(len(weights), -1).max(axis=1)
    # A dead channel has a bias but next to no weights, and the bias must fit 32 bits on the same scale.
    scales = (np.maximum(largest, 1e-5 * np.abs(bias) + 1e-9) / _LARGEST_WEIGHT).astype(np.float32)
    exact = weights.reshape(*weights.shape[:2], -1) / scales[:, None, None]
    return _rounded_keeping_sums(exact).astype(np.int8).reshape(weights.shape), scales


def _rounded_keeping_sums(kernels: np.ndarray) -> np.ndarray:
    """By largest remainders along the last axis, or an edge filter would respond to an even surface."""
    whole = np.rint(kernels)
    if kernels.shape[-1] == 1:
        return whole
    remainders = kernels - whole
    lacking = np.rint(remainders.sum(axis=-1, keepdims=True))
    rank = np.argsort(-remainders * np.sign(lacking), kind="stable").argsort()
    return whole + np.sign(lacking) * (rank < np.abs(lacking))
