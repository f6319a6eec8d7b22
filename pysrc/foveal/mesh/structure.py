"""A network's shape, before it has weights."""

from typing import Annotated, Any, Literal

import msgspec

from foveal.errors import FovealError
from foveal.kernels.graph import ACTIVATIONS, DILATIONS
from foveal.mesh.labels import Label, Seeker
from foveal.yaml_files import Section, convert, one_of

OPS = ("GraphConvolution", "DepthwiseSeparableGraphConvolution", "Dense")
MAX_UNITS, MAX_LAYERS = 1024, 256

type Initialiser = Literal[
    "glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "lecun_uniform", "lecun_normal", "identity"
]


class LayerPlan(Section, frozen=True):
    """Keras's options, and its defaults. `dilation` and the "identity" initialiser are foveal's."""

    units: Annotated[int, msgspec.Meta(ge=1, le=MAX_UNITS)]
    activation: str = "linear"
    op: str = "GraphConvolution"
    dilation: int = 1
    use_bias: bool = True
    kernel_initializer: Initialiser = "glorot_uniform"
    depthwise_initializer: Initialiser = "glorot_uniform"
    bias_initializer: Literal["zeros"] = "zeros"

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "activation", one_of(self.activation, ACTIVATIONS, "activation"))
        if self.dilation not in DILATIONS or (self.op == "Dense" and self.dilation != 1):
            raise FovealError(f"dilation is for graph layers, and one of {', '.join(map(str, DILATIONS))}")


class Step(Section, frozen=True):
    op: str
    inputs: tuple[str, ...]
    options: dict[str, Any] = msgspec.field(default_factory=dict)


type Structure = dict[str, Step]


def check_output(units: int, activation: str, label: Label) -> None:
    """Whether a last layer can give what `label` asks for."""
    suitable = ("tanh", "linear") if isinstance(label, Seeker) else ("softmax", "sigmoid")
    if units != label.outputs or activation not in suitable:
        raise FovealError(
            f"the output layer must have {label.outputs} units and end in {' or '.join(suitable)}, "
            f"not {units} and {activation}"
        )


def plan_layers(structure: Structure, label: Label) -> list[LayerPlan]:
    """The chain of layers that leads from `X` to `output`."""
    layers: dict[str, LayerPlan] = {}
    name = "output"
    while name != "X":
        if name in layers or name not in structure:
            raise FovealError(f"network.structure {'loops at' if name in layers else 'has no layer'} `{name}`")
        if len(layers) == MAX_LAYERS:
            raise FovealError(f"network.structure is limited to {MAX_LAYERS} layers")
        step, where = structure[name], f"network.structure.{name}"
        op = one_of(step.op, OPS, f"{where}.op")
        if not step.inputs or step.inputs[1:] != (() if op == "Dense" else ("G",)):
            raise FovealError(f"{where}.inputs must be one layer{'' if op == 'Dense' else ', then G'}")
        options = {key: label.outputs if value == "$output_dims" else value for key, value in step.options.items()}
        given = {key: value for key, value in options.items() if value is not None}
        layers[name] = convert({**given, "op": op}, LayerPlan, f"{where}.options")
        name = step.inputs[0]
    check_output(layers["output"].units, layers["output"].activation, label)
    return list(layers.values())[::-1]
