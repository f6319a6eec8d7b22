"""Recognising an int8 picture network that the runtime can run in C, and telling it where the layers are."""

import re
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from foveal.errors import FovealError
from foveal.runtime.chain import ChainPlan, LayerPlan, graph_digest, read_chain
from foveal.runtime.session import Feeds, Session
from foveal.training.quantise import LAYERS

TOLERANCE = 1e-5

_CHAIN = re.compile(r"(Conv (MaxPool )?)+ReduceMax (Mul )?Gemm (Gather )?(Mul )?Softmax ")


def checked_chain(model: ModelProto, session: Session, feeds: Feeds) -> dict[str, Any]:
    """The metadata's `chain`, which is empty unless the kernel gives the session's answers to `feeds`.

    That comparison is what rules out other features, dilations, groups and the like.
    """
    plan = _plan(model, graph_digest(session.content)) if session.info.kind == "picture" else None
    if plan is None:
        return {}
    fields = msgspec.to_builtins(plan)
    try:
        chain = read_chain(session, fields, session.info.input["size"])
    except FovealError:
        return {}
    return fields if chain and np.abs(chain(feeds["image"]) - session.run(feeds)).max() <= TOLERANCE else {}


def _plan(model: ModelProto, digest: str) -> ChainPlan | None:
    nodes = list(model.graph.node)
    nodes = nodes[[node.op_type for node in nodes].index("QuantizeLinear") :]
    operators = [node for node in nodes if node.op_type not in ("QuantizeLinear", "DequantizeLinear")]
    if not _CHAIN.fullmatch("".join(f"{node.op_type} " for node in operators)):
        return None
    if any(len(node.input) < 3 for node in operators if node.op_type in LAYERS):  # without biases
        return None
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    makers, users = {node.output[0]: node for node in nodes}, {node.input[0]: node for node in nodes}

    def layer(node: NodeProto, step: float) -> LayerPlan:
        settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        weights, (biases, steps) = makers[node.input[1]].input[0], makers[node.input[2]].input
        return LayerPlan(weights, biases, steps, step, settings.get("strides", [1])[0], settings.get("pads", [0])[0])

    *trunk, head = operators[: [node.op_type for node in operators].index("Gemm") + 1]
    ending = {node.op_type: constants.get(node.input[1]) for node in operators[len(trunk) + 1 : -1]}
    gain, chosen = ending.get("Mul", np.ones(1)), ending.get("Gather")
    if gain is None or gain.size != 1:
        return None
    layers = []
    for node, following in pairwise(trunk):
        if node.op_type == "Conv":
            plain = layer(node, constants[users[node.output[0]].input[1]].item())
            layers.append(msgspec.structs.replace(plain, pooled=following.op_type == "MaxPool"))
    layers.append(layer(head, 1 / gain.item()))
    step, zero = (constants[name].item() for name in nodes[0].input[1:])
    return ChainPlan(digest, step, zero, layers, None if chosen is None else chosen.tolist())
