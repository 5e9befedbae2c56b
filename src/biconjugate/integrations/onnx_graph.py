"""Observations and networks as an ONNX graph. The first axis of every value is the batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from biconjugate import __version__
from biconjugate.environments.observations import Encoding, Leaf
from biconjugate.foundation.errors import import_extra
from biconjugate.networks.network import Architecture
from biconjugate.networks.normalisation import EPSILON

onnx = import_extra("onnx", "onnx")

_OPSET, _IR_VERSION = 17, 8  # The oldest with layer normalisation, so that old runtimes read it.


class Graph:
    """Values are names. An array given in place of one becomes a constant."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def input(self, name: str, dtype: Any, shape: tuple[int, ...]) -> str:
        self._inputs.append(_declared(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: tuple[int, ...]) -> None:
        self._nodes.append(onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(_declared(name, dtype, shape))

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [o if isinstance(o, str) else self._constant(o) for o in operands]
        result = f"{operator}:{len(self._nodes)}"
        self._nodes.append(onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self.add("Cast", value, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, value: str, *shape: int) -> str:
        return self.add("Reshape", value, np.array([0, *shape], np.int64))

    def serialised(self) -> bytes:
        parts = (self._inputs, self._outputs, self._constants)
        return onnx.helper.make_model(
            onnx.helper.make_graph(self._nodes, "agent", *parts),
            opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="biconjugate",
            producer_version=__version__,
        ).SerializeToString()

    def _constant(self, array: Any) -> str:
        name = f"constant:{len(self._constants)}"
        self._constants.append(onnx.numpy_helper.from_array(np.array(array), name))
        return name


def _declared(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return onnx.helper.make_tensor_value_info(name, kind, ["batch", *map(int, shape)])


def add_observations(graph: Graph, encoding: Encoding) -> str:
    """Declare an input for each leaf, and return them side by side, with categories one-hot."""
    parts = []
    for leaf in encoding.leaves:
        part = graph.input(".".join(map(str, ("observation", *leaf.path))), leaf.dtype, leaf.shape)
        if encoding.moves(leaf):
            part = graph.add("Transpose", part, perm=[0, 2, 3, 1])
        part = graph.reshape(part, leaf.size)
        part = _one_hot(graph, part, leaf) if leaf.kind == "categories" else part
        parts.append(graph.cast(part, np.float32))
    return graph.add("Concat", *parts, axis=1)


def _one_hot(graph: Graph, categories: str, leaf: Leaf) -> str:
    lows, highs = (np.broadcast_to(b, leaf.shape).ravel().tolist() for b in (leaf.low, leaf.high))
    choices = [np.arange(low, high + 1) for low, high in zip(lows, highs, strict=True)]
    owners = np.repeat(np.arange(leaf.size), [len(each) for each in choices])
    repeated = graph.add("Gather", graph.cast(categories, np.int64), owners, axis=1)
    return graph.add("Equal", repeated, np.concatenate(choices))


def add_network(
    graph: Graph, x: str, architecture: Architecture, weights: Mapping[str, np.ndarray]
) -> str:
    """Return a network's outputs. `weights` are named as in its layout."""
    windows = architecture.windows()
    for index, width in enumerate([*architecture.convolutions, *architecture.hidden]):
        matrix, bias = weights[f"layer{index}.matrix"], weights[f"layer{index}.bias"][0]
        if index < len(windows):
            window = windows[index]
            filters = matrix.reshape(window.size, window.size, -1, width).transpose(3, 2, 0, 1)
            x = graph.add("Transpose", graph.reshape(x, *window.image), perm=[0, 3, 1, 2])
            x = graph.add("Conv", x, filters, bias, strides=[window.stride] * 2)
            width *= window.grid[0] * window.grid[1]
            x = graph.reshape(graph.add("Transpose", x, perm=[0, 2, 3, 1]), width)
        else:
            x = graph.add("Gemm", x, matrix, bias)
        if architecture.layer_norm:
            x = graph.add("LayerNormalization", x, np.ones(width, np.float32), epsilon=EPSILON)
        slope = architecture.slope
        x = graph.add("LeakyRelu", x, alpha=slope) if slope else graph.add("Relu", x)
    return graph.add("Gemm", x, weights["head.matrix"], weights["head.bias"][0], transB=1)
