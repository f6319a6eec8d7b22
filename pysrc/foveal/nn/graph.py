"""Graph networks for the Visual Mesh: the fused kernel on the CPU, and tensor operations on any other device."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from foveal.kernels import graph as kernels
from foveal.kernels.graph import Layer, Links
from foveal.mesh.structure import LayerPlan

INPUT_CENTRE, INPUT_GAIN, COLOUR_GAIN, TEXTURE_GAIN = 0.3, 4.0, 5.0, 3.0

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "relu": torch.relu,
    "selu": torch.selu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "softmax": lambda x: x.softmax(1),
}


class _FusedLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, biases: Tensor, links: Links, *options: Any) -> Tensor:
        layer = Layer(weights.detach().numpy(), biases.detach().numpy(), *options)
        out = torch.from_numpy(kernels.forward(layer, x.detach().numpy(), links))
        ctx.save_for_backward(x, out, weights, biases)
        ctx.links, ctx.options = links, options
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, out, weights, biases = (tensor.detach().numpy() for tensor in ctx.saved_tensors)
        layer = Layer(weights, biases, *ctx.options)
        gradients = kernels.gradients(layer, x, ctx.links, out, upstream.numpy(), ctx.needs_input_grad[0])
        return *(None if array is None else torch.from_numpy(array) for array in gradients), None, None, None


class FusedGraph:
    """Applies layers over a neighbour table in C."""

    def __init__(self, neighbours: Tensor) -> None:
        self.links = Links(neighbours.numpy())

    def __call__(self, x: Tensor, weights: Tensor, biases: Tensor, activation: str, dilation: int) -> Tensor:
        if activation == "softmax":
            return self(x, weights, biases, "linear", dilation).softmax(1)
        return _FusedLayer.apply(x, weights, biases, self.links, activation, dilation)


class TensorGraph:
    """The same as tensor operations, with no shape that depends on a value."""

    def __init__(self, neighbours: Tensor) -> None:
        self.rows = torch.arange(len(neighbours), device=neighbours.device).unsqueeze(1)
        self.tables = {1: neighbours.long()}

    def table(self, dilation: int) -> Tensor:
        if dilation not in self.tables:
            half = self.table(dilation // 2)
            self.tables[dilation] = half.gather(0, half)
        return self.tables[dilation]

    def __call__(self, x: Tensor, weights: Tensor, biases: Tensor, activation: str, dilation: int) -> Tensor:
        if len(weights) > 1:
            x = x.index_select(0, torch.cat([self.rows, self.table(dilation)], 1).flatten()).view(len(x), -1)
        return ACTIVATIONS[activation](torch.addmm(biases, x, weights.flatten(0, 1)))


def _initial(rule: str, fan_in: int, fan_out: int) -> Tensor:
    """Keras's rules. Its normal ones cut the tails at two deviations, and widen what is left to make up."""
    family, _, shape = rule.partition("_")
    spread = math.sqrt({"glorot": 2 / (fan_in + fan_out), "he": 2 / fan_in}.get(family, 1 / fan_in))
    values = torch.empty(fan_in, fan_out)
    if shape == "uniform":
        return values.uniform_(-1, 1) * spread * math.sqrt(3)
    return nn.init.trunc_normal_(values) * spread / 0.87962566


class GraphLayer(nn.Module):
    """`weight` is [units, slots × inputs], as in any linear layer.

    The "identity" initialiser adds a fixed copy of the node's own channels, which trains like a residual connection
    and costs nothing once folded into the weights. A depthwise layer is folded too, and runs as a full one.
    """

    bias: Tensor
    identity: Tensor | None

    def __init__(self, plan: LayerPlan, inputs: int, degree: int) -> None:
        super().__init__()
        self.plan, self.inputs = plan, inputs
        slots = 1 if plan.op == "Dense" else degree + 1
        separable = plan.op == "DepthwiseSeparableGraphConvolution"
        self.depthwise = nn.Parameter(_initial(plan.depthwise_initializer, slots, inputs)) if separable else None
        residual = plan.kernel_initializer == "identity"
        start = _initial(plan.kernel_initializer, inputs if separable else slots * inputs, plan.units)
        self.weight = nn.Parameter(start.T.contiguous() * (0.3 if residual else 1))
        if plan.use_bias:
            self.bias = nn.Parameter(torch.zeros(plan.units))
        else:
            self.register_buffer("bias", torch.zeros(plan.units))
        self.register_buffer("identity", torch.eye(len(start), plan.units) if residual else None, persistent=False)

    def weights(self) -> Tensor:
        """[slots, inputs, units]."""
        matrix = self.weight.T if self.identity is None else self.identity + self.weight.T
        weights = matrix.view(-1, self.inputs, self.plan.units)
        return weights if self.depthwise is None else self.depthwise.unsqueeze(2) * weights


def _conditioned(weights: Tensor, biases: Tensor) -> tuple[Tensor, Tensor]:
    """A first layer as if its input were centred, with its faint parts amplified.

    Nearly all of a frame's variance is brightness shared by neighbouring nodes. Colour and texture say more, but are
    so much smaller that plain weights would take most of a short run to grow to them.
    """
    weights = INPUT_GAIN * weights
    weights = weights.mean(1, keepdim=True).lerp(weights, COLOUR_GAIN)
    weights = weights.mean(0, keepdim=True).lerp(weights, TEXTURE_GAIN)
    return weights, biases - INPUT_CENTRE * weights.sum((0, 1))


class GraphNetwork(nn.Module):
    """From features [N, 3] and neighbours [N, K] to the last layer's values before its activation.

    `conditioned` changes how the first layer learns, not what it can compute, and is folded into its weights.
    """

    def __init__(self, plans: Sequence[LayerPlan], degree: int, conditioned: bool = False) -> None:
        super().__init__()
        self.plans, self.conditioned = list(plans), conditioned
        widths = [3, *(plan.units for plan in plans)]
        self._chain = [GraphLayer(plan, widths[i], degree) for i, plan in enumerate(plans)]
        self.hidden, self.head = nn.ModuleList(self._chain[:-1]), self._chain[-1]

    @classmethod
    def of(cls, layers: Sequence[Layer], degree: int) -> "GraphNetwork":
        """A network that starts from trained layers."""
        ops = ["Dense" if layer.is_dense else "GraphConvolution" for layer in layers]
        plans = [LayerPlan(len(one.biases), one.activation, ops[i], one.dilation) for i, one in enumerate(layers)]
        network = cls(plans, degree)
        for module, layer in zip(network._chain, layers, strict=True):
            weight = torch.tensor(layer.weights).flatten(0, 1).T
            module.load_state_dict({"weight": weight, "bias": torch.tensor(layer.biases)})
        return network

    def _folded(self) -> list[tuple[Tensor, Tensor]]:
        folded = [(layer.weights(), layer.bias) for layer in self._chain]
        return [_conditioned(*folded[0]), *folded[1:]] if self.conditioned else folded

    def layers(self) -> list[Layer]:
        """What the runtime and the model files hold."""
        return [
            Layer(
                weights.detach().cpu().numpy().copy(),
                biases.detach().cpu().numpy().copy(),
                plan.activation,
                plan.dilation,
            )
            for (weights, biases), plan in zip(self._folded(), self.plans, strict=True)
        ]

    def forward(self, features: Tensor, neighbours: Tensor, fused: bool | None = None) -> Tensor:
        if fused is None:
            fused = features.is_cpu and features.dtype is torch.float32 and not torch.compiler.is_compiling()
        graph, x = (FusedGraph if fused else TensorGraph)(neighbours), features
        for i, ((weights, biases), plan) in enumerate(zip(self._folded(), self.plans, strict=True)):
            x = graph(x, weights, biases, plan.activation if i + 1 < len(self.plans) else "linear", plan.dilation)
        return x

    def activate(self, values: Tensor) -> Tensor:
        return ACTIVATIONS[self.plans[-1].activation](values)
