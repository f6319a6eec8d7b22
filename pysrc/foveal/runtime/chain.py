"""Reading an int8 picture network out of its file, where it is a plain chain of layers that the C kernel knows."""

import hashlib
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from foveal import protos
from foveal.errors import FovealError
from foveal.kernels.int8 import Chain, Layer
from foveal.runtime.session import Session

_TYPES = {1: "<f4", 3: "i1", 6: "<i4"}  # by their numbers in onnx.TensorProto

type Small = Annotated[int, msgspec.Meta(ge=0, le=255)]


class LayerPlan(msgspec.Struct, frozen=True, array_like=True):
    """The first three name tensors. A unit's sum is worth its entry in `steps`, and a step of the output `step`."""

    weights: str
    biases: str
    steps: str
    step: Annotated[float, msgspec.Meta(gt=0)]
    stride: Small = 1
    padding: Small = 0
    pooled: bool = False


class ChainPlan(msgspec.Struct, frozen=True):
    """The metadata's `chain`. It holds for as long as the graph has the digest `graph`."""

    graph: str
    step: float
    zero: Small
    layers: Annotated[list[LayerPlan], msgspec.Meta(min_length=2)]
    chosen: list[int] | None = None  # of the last layer's units


def graph_digest(content: bytes) -> str:
    return hashlib.sha256(protos.parse("OpaqueModel", content, "the model").graph).hexdigest()


def read_chain(session: Session, fields: dict[str, Any], size: int) -> Chain | None:
    """None if the graph has been changed since foveal wrote it."""
    content, name = session.content, session.name
    if fields.get("graph") != graph_digest(content):
        return None
    tensors = {tensor.name: tensor for tensor in protos.parse("Model", content, name).graph.initializer}

    def array(key: str) -> NDArray[Any]:
        tensor = tensors[key.encode()]
        return np.frombuffer(tensor.raw_data, _TYPES[tensor.data_type]).reshape(tensor.dims)

    try:
        plan = msgspec.convert(fields, ChainPlan)
        *hidden, head = plan.layers
        layers = [
            Layer(array(at.weights), array(at.biases), array(at.steps) / at.step, at.stride, at.padding, at.pooled)
            for at in hidden
        ]
        weights, biases, steps = (array(key)[plan.chosen or ...] for key in (head.weights, head.biases, head.steps))
        if len(weights) != len(session.info.classes):
            raise ValueError(f"it has {len(weights)} outputs")
        return Chain([*layers, Layer(weights[..., None, None], biases, steps / head.step)], size, plan.step, plan.zero)
    except (LookupError, ValueError) as error:
        raise FovealError(f"{name} has damaged metadata: its chain does not fit its graph: {error}") from None
