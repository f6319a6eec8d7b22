"""A mesh model's part of the ONNX file: its metadata, and reading the layers back for the C kernels."""

import hashlib
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from foveal import protos
from foveal.kernels.graph import Layer
from foveal.mesh.geometry import MeshSpec
from foveal.mesh.labels import Label

_FLOAT = 1  # onnx.TensorProto.FLOAT


class LayerInfo(msgspec.Struct, frozen=True):
    slots: int
    activation: str
    dilation: int


class MeshContract(msgspec.Struct, frozen=True, kw_only=True):
    """The metadata's `input`. `layers` holds for as long as the graph's nodes still have the digest `graph`."""

    features: str = "float32 [P+1,3]: RGB / 255 at each visible node, then -1 for the off-screen node"
    neighbours: str = "int32 [P+1,K]: each node's neighbours; the off-screen node P has only itself"
    mesh: MeshSpec
    label: Label
    orientation: Literal["Ground", "Spotlight"] = "Ground"
    layers: list[LayerInfo] = []
    graph: str = ""

    @property
    def is_multi_label(self) -> bool:
        return any(layer.activation == "sigmoid" for layer in self.layers[-1:])


def describe(layers: Sequence[Layer]) -> list[LayerInfo]:
    return [LayerInfo(len(layer.weights), layer.activation, layer.dilation) for layer in layers]


def weight_names(index: int) -> tuple[str, str]:
    return f"layer_{index}_weights", f"layer_{index}_biases"


def _digest(graph: Any) -> str:
    return hashlib.sha256(b"".join(graph.node)).hexdigest()


def nodes_digest(content: bytes) -> str:
    """Of the operators alone, since the weights are read afresh from each file."""
    return _digest(protos.parse("Model", content, "the model").graph)


def known_layers(content: bytes, contract: MeshContract, name: object) -> list[Layer] | None:
    """The layers of a graph that is as foveal wrote it; None for any other, such as one quantised since."""
    graph = protos.parse("Model", content, name).graph
    if not contract.layers or _digest(graph) != contract.graph:
        return None
    tensors = {
        tensor.name.decode(errors="replace"): tensor for tensor in graph.initializer if tensor.data_type == _FLOAT
    }
    layers = []
    try:
        for index, info in enumerate(contract.layers):
            weights, biases = (np.frombuffer(tensors[key].raw_data, "<f4").copy() for key in weight_names(index))
            layers.append(Layer(weights.reshape(info.slots, -1, len(biases)), biases, info.activation, info.dilation))
    except (KeyError, ValueError):  # the weights have been stored in another way
        return None
    return layers
