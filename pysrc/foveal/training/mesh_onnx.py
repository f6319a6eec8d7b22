"""A graph network as ONNX, written node by node so that the runtime can find the weights again by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from foveal.kernels.graph import Layer
from foveal.runtime.mesh_graph import weight_names


def _tables(deepest: int) -> list[NodeProto]:
    """`table_d` [N, 1 + K] is each node, then where its links lead when followed d times."""
    nodes = [
        helper.make_node("Shape", ["neighbours"], ["shape"]),
        helper.make_node("Gather", ["shape", "zero"], ["row_count"]),
        helper.make_node("Range", ["zero", "row_count", "one"], ["rows"]),
        helper.make_node("Unsqueeze", ["rows", "second_axis"], ["selves"]),
        helper.make_node("Cast", ["neighbours"], ["links"], to=TensorProto.INT64),
        helper.make_node("Concat", ["selves", "links"], ["table_1"], axis=1),
    ]
    for level in range(1, deepest.bit_length()):
        half = f"table_{2 ** (level - 1)}"
        nodes.append(helper.make_node("GatherElements", [half, half], [f"table_{2**level}"], axis=0))
    return nodes


def mesh_graph(layers: Sequence[Layer], degree: int, output: str) -> GraphProto:
    nodes, constants, x = [], dict[str, Any](), "features"
    if not all(layer.is_dense for layer in layers):
        nodes = _tables(max(layer.dilation for layer in layers))
        constants = {"zero": np.array(0, np.int64), "one": np.array(1, np.int64), "second_axis": np.ones(1, np.int64)}
    for index, layer in enumerate(layers):
        weights, biases = weight_names(index)
        constants |= {weights: layer.weights.reshape(-1, len(layer.biases)), biases: layer.biases}
        steps: list[tuple[str, list[str]]] = []
        if not layer.is_dense:
            steps += [("Gather", [f"table_{layer.dilation}"]), ("Flatten", [])]
        steps += [("Gemm", [weights, biases])]
        if layer.activation != "linear":
            steps += [(layer.activation.capitalize(), [])]
        for op, others in steps:
            nodes.append(helper.make_node(op, [x, *others], [f"layer_{index}_{op.lower()}"]))
            x = nodes[-1].output[0]
    nodes[-1].output[0] = output
    inputs = [
        helper.make_tensor_value_info("features", TensorProto.FLOAT, ["nodes", 3]),
        helper.make_tensor_value_info("neighbours", TensorProto.INT32, ["nodes", degree]),
    ]
    outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["nodes", len(layers[-1].biases)])]
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    return helper.make_graph(nodes, "mesh", inputs, outputs, initializers)
