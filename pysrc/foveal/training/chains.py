"""Recognising an int8 picture network that the runtime can run in C, and telling it where the layers are."""

import re
from typing import Any

import msgspec
import numpy as np
from onnx import ModelProto, helper, numpy_helper

from foveal.errors import FovealError
from foveal.runtime.chain import ChainPlan, LayerPlan, graph_digest, read_chain
from foveal.runtime.session import Feeds, Session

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
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    makers, users = {node.output[0]: node for node in nodes}, {node.input[0]: node for node in nodes}
    layers, chosen, is_head = [], None, False
    for node in operators:
        if node.op_type in ("Conv", "Gemm"):
            if len(node.input) < 3:
                return None
            settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            is_head = node.op_type == "Gemm"
            step = 1.0 if is_head else constants[users[node.output[0]].input[1]].item()
            tensors = makers[node.input[1]].input[0], *makers[node.input[2]].input
            layers.append([*tensors, step, settings.get("strides", [1])[0], settings.get("pads", [0])[0], False])
        elif node.op_type == "MaxPool":
            layers[-1][-1] = True
        elif is_head and node.op_type != "Softmax":
            operand = constants.get(node.input[1])
            if operand is None or (node.op_type == "Mul" and operand.size != 1):
                return None
            if node.op_type == "Gather":
                chosen = operand.tolist()
            else:
                layers[-1][3] = 1 / operand.item()
    step, zero = (constants[name].item() for name in nodes[0].input[1:])
    return ChainPlan(digest, step, zero, [LayerPlan(*layer) for layer in layers], chosen)
