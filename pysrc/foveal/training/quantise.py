"""Rewriting a float ONNX graph so that its convolutions and dense layers run on bytes.

The result is in the QDQ form: each 8-bit tensor is a QuantizeLinear and DequantizeLinear pair around ordinary
operators, which runtimes fuse into integer kernels. What comes before the first layer stays in floating point.
"""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from foveal.errors import FovealError
from foveal.runtime.session import Feeds, Session

# Without VNNI, x86 adds two products of a byte and a weight in 16 bits. 2 × 255 × 64 still fits.
LARGEST_WEIGHT = 64

LAYERS = ("Conv", "Gemm")
# These only move values or choose among them, so they can work on the bytes as they are.
_SELECTIONS = ("MaxPool", "ReduceMax", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze")


class Grid(NamedTuple):
    """The 256 values of a tensor: byte b stands for (b - zero) * step."""

    step: float
    zero: int

    @classmethod
    def over(cls, low: float, high: float) -> "Grid":
        low, high = min(low, 0), max(high, 0)  # padding needs an exact zero
        step = (high - low) / 255 or 1.0
        return cls(step, round(-low / step))


def quantise(model: ModelProto, samples: Iterable[Feeds]) -> ModelProto:
    """`model` in int8, with ranges that suit the batches of `samples`."""
    model = _simplified(model)
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    layers = [node for node in graph.node if _is_layer(node, constants)]
    if not layers:
        raise FovealError("this model has no convolutions or dense layers, which are all that int8 applies to")
    names = [name for node in graph.node for name in node.input]
    # A ReLU needs no node of its own: a grid that starts at zero does its work.
    rectified = {
        node.input[0]: node.output[0]
        for node in graph.node
        if node.op_type == "Relu" and names.count(node.input[0]) == 1
    }
    sums = [node for node in graph.node if node.op_type == "Add"]
    watched = [node.input[0] for node in layers] + [
        rectified.get(node.output[0], node.output[0]) for node in layers + sums
    ]
    writer = _Writer(constants, _observe(model, watched, samples), rectified, [node.input[0] for node in layers])
    for node in graph.node:
        writer.add(node)
    writer.replace(graph)
    _shorten_names(graph)
    return model


def _simplified(model: ModelProto) -> ModelProto:
    """With constants folded, and batch normalisation merged into the weights. This level adds no operator."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = path = str(Path(folder, "simplified.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        simplified = onnx.load(path)
    result = ModelProto()
    result.CopyFrom(model)
    result.graph.CopyFrom(simplified.graph)
    return result


def _is_layer(node: NodeProto, constants: Mapping[str, Any]) -> bool:
    return node.op_type in LAYERS and all(name in constants for name in node.input[1:])


def _observe(model: ModelProto, names: list[str], samples: Iterable[Feeds]) -> dict[str, Grid]:
    """A grid for each named tensor. Averaging the batches' extremes keeps one odd sample from coarsening it."""
    probe, names = ModelProto(), list(dict.fromkeys(names))
    probe.CopyFrom(model)
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, set(names) - {model.graph.output[0].name}))
    session = Session(probe.SerializeToString(), "the float model")
    extremes = [[(x.min(), x.max()) for x in session.run_for(names, feeds)] for feeds in samples]
    return {name: Grid.over(*ends) for name, ends in zip(names, np.mean(extremes, 0).tolist(), strict=True)}


def weight_steps(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """The step for each unit along the first axis. The floor keeps a dead unit's bias within 32 bits."""
    largest = np.abs(weights).reshape(len(weights), -1).max(1)
    return np.maximum(largest, np.maximum(largest.max() / 1000, 1e-12)) / np.float32(LARGEST_WEIGHT)


class _Writer:
    """Copies nodes in order, putting each tensor that an integer kernel can make or needs on a grid."""

    def __init__(
        self,
        constants: dict[str, NDArray[Any]],
        observed: Mapping[str, Grid],
        rectified: Mapping[str, str],
        layer_inputs: Iterable[str],
    ) -> None:
        self.constants, self.observed, self.rectified = constants, observed, rectified
        self.layer_inputs = set(layer_inputs)
        self.nodes: list[NodeProto] = []
        self.grids: dict[str, Grid] = {}  # of the tensors that are bytes so far
        self.stored: dict[tuple[Any, ...], str] = {}
        self.names = (f"int8/{number}" for number in count())

    def add(self, original: NodeProto) -> None:
        if original.op_type == "Relu" and original.output[0] in self.grids:
            return
        node = NodeProto()
        node.CopyFrom(original)
        output, grid = self._result(node)
        if _is_layer(node, self.constants):
            self._round_weights(node)
        self.nodes.append(node)
        if grid:
            self._round_output(node, 0, output, grid)
        for index, other in enumerate(original.output[1:], 1):  # as a Split has
            if other in self.layer_inputs:
                self._round_output(node, index, other, self.observed[other])

    def _round_output(self, node: NodeProto, index: int, name: str, grid: Grid) -> None:
        """The tensor `name` becomes that output of the node, after a trip through bytes."""
        node.output[index] = next(self.names)
        self.grids[name], through = grid, next(self.names)
        scaling = [self._constant(np.float32(grid.step)), self._constant(np.uint8(grid.zero))]
        self.nodes.append(helper.make_node("QuantizeLinear", [node.output[index], *scaling], [through]))
        self.nodes.append(helper.make_node("DequantizeLinear", [through, *scaling], [name]))

    def _result(self, node: NodeProto) -> tuple[str, Grid | None]:
        """The tensor that the node gives, with its grid if it is to be bytes."""
        output, given = node.output[0], [self.grids.get(name) for name in node.input]
        # A dense layer's kernel can give floats, so the logits are never rounded.
        if (node.op_type == "Conv" and _is_layer(node, self.constants)) or (node.op_type == "Add" and all(given)):
            output = self.rectified.get(output, output)
            return output, self.observed[output]
        if given and given[0]:
            if node.op_type in _SELECTIONS:
                return output, given[0]
            factor = self.constants.get(node.input[-1], np.zeros(0))
            if node.op_type == "Mul" and factor.size == 1 and factor.item() > 0:
                return output, Grid(given[0].step * factor.item(), given[0].zero)
        return output, self.observed[output] if output in self.layer_inputs else None

    def _round_weights(self, node: NodeProto) -> None:
        weights = self.constants[node.input[1]]
        transposed = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
        axis = int(node.op_type == "Gemm" and not transposed)
        steps = weight_steps(weights.swapaxes(0, axis))
        rounded = np.rint(weights.swapaxes(-1, axis) / steps).swapaxes(-1, axis).astype(np.int8)
        node.input[1] = self._dequantised(rounded, steps, axis)
        if len(node.input) > 2:
            steps = steps * np.float32(self.grids[node.input[0]].step)
            biases = np.rint(self.constants[node.input[2]].ravel() / steps).clip(-(2**30), 2**30)
            node.input[2] = self._dequantised(biases.astype(np.int32), steps, 0)

    def _dequantised(self, values: NDArray[Any], steps: NDArray[np.float32], axis: int) -> str:
        inputs = [self._constant(values), self._constant(steps)]
        if values.dtype == np.int8:  # a dense layer is not fused without them
            inputs.append(self._constant(np.zeros(len(steps), np.int8)))
        self.nodes.append(helper.make_node("DequantizeLinear", inputs, [name := next(self.names)], axis=axis))
        return name

    def _constant(self, values: Any) -> str:
        """Equal ones are stored once, such as the weights of a network that looks at a drawing both ways."""
        values = np.asarray(values)
        if (key := (values.dtype, values.shape, values.tobytes())) not in self.stored:
            self.stored[key] = next(self.names)
            self.constants[self.stored[key]] = values
        return self.stored[key]

    def replace(self, graph: GraphProto) -> None:
        graph.ClearField("node")
        graph.ClearField("initializer")
        graph.node.extend(self.nodes)
        used = {name for part in _with_branches(graph) for node in part.node for name in node.input}
        for name, values in self.constants.items():
            if name not in used:
                continue
            if values.dtype == np.float64 and values.size > 16 and (values.astype(np.float32) == values).all():
                graph.node.insert(0, helper.make_node("Cast", [f"{name}/32"], [name], to=TensorProto.DOUBLE))
                name, values = f"{name}/32", values.astype(np.float32)
            graph.initializer.append(numpy_helper.from_array(values, name))


def _with_branches(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _with_branches(attribute.g)


def _shorten_names(graph: GraphProto) -> None:
    """The exporter's names would be a tenth of a small file."""
    names = {value.name: value.name for value in (*graph.input, *graph.output)} | {"": ""}

    def short(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}")

    for part in _with_branches(graph):
        part.ClearField("value_info")
        for value in (*part.initializer, *part.input, *part.output):
            value.name = short(value.name)
        for node in part.node:
            node.ClearField("name")
            node.input[:], node.output[:] = [*map(short, node.input)], [*map(short, node.output)]
