"""The convolutional and dense blocks of foveal's own networks."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from foveal.kernels import net

EPSILON = 1e-5
MOMENTUM = 0.2


def _as_array(tensor: Tensor) -> Any:
    pixels = tensor.detach().permute(0, 2, 3, 1)
    return (pixels.view(torch.int16) if tensor.dtype == torch.bfloat16 else pixels).numpy()


def _as_tensor(array: Any, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(array).view(dtype).permute(0, 3, 1, 2)


def _as_filters(weight: Tensor) -> Any:
    return weight.detach().permute(2, 3, 1, 0).numpy()


class _Convolved(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(values, weight)
        return _as_tensor(net.convolve(_as_array(values), _as_filters(weight)), values.dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (values, weight), of_out = ctx.saved_tensors, _as_array(gradient)
        of_values = of_weight = None
        if ctx.needs_input_grad[0]:
            of_values = _as_tensor(net.input_gradient(of_out, _as_filters(weight)), values.dtype)
        if ctx.needs_input_grad[1]:
            of_weight = torch.from_numpy(net.filter_gradient(of_out, _as_array(values))).permute(3, 2, 0, 1)
        return of_values, of_weight


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, bias: Tensor, block: "ConvBlock") -> Tensor:
        ctx.step = net.PoolNormRelu(_as_array(values), bias.detach().numpy(), block.pool, EPSILON)
        out = _as_tensor(vars(ctx.step).pop("out"), values.dtype)  # the backward pass need not keep it alive
        mean, variance = torch.from_numpy(ctx.step.moments)
        count = out.numel() // len(bias)
        block.mean.lerp_(mean, MOMENTUM)
        block.variance.lerp_(variance * (count / max(count - 1, 1)), MOMENTUM)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        of_values, of_bias = ctx.step.backward(_as_array(gradient))
        return _as_tensor(of_values, gradient.dtype), torch.from_numpy(of_bias), None


class ConvBlock(nn.Module):
    """Convolution, optional 2×2 max-pooling, batch normalisation and ReLU.

    Pooling comes first, so the rest has a quarter of the work. The normalisation has a bias but no gain: the next
    convolution can supply that, and a scale that is always positive commutes with the maximum, so that export can
    fold it into the weights.
    """

    mean: Tensor
    variance: Tensor
    share: Tensor

    def __init__(
        self, inputs: int, outputs: int, *, pool: bool = False, kernel: int = 3, stride: int = 1, padded: bool = True
    ) -> None:
        super().__init__()
        self.pool = pool
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2 * padded, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))
        # Running averages start from almost nothing, and `share` says how much they have gathered. Starting the
        # variance at 1 would leave a short run with a network that does not work.
        self.register_buffer("mean", torch.zeros(outputs))
        self.register_buffer("variance", torch.full((outputs,), 1e-6))
        self.register_buffer("share", torch.tensor(1e-6))

    def forward(self, x: Tensor) -> Tensor:
        x = _Convolved.apply(x, self.conv.weight) if self.training and self._can_convolve(x) else self.conv(x)
        if self.training:
            self.share += (1 - self.share) * MOMENTUM
            if self._can_fuse(x):
                return _Fused.apply(x, self.bias, self)
        if self.pool:
            x = functional.max_pool2d(x, 2)
        moments = (self.mean, self.variance) if self.training else self._moments()
        gain = torch.ones_like(self.bias)
        return functional.batch_norm(x, *moments, gain, self.bias, self.training, MOMENTUM, EPSILON).relu()

    def _moments(self) -> tuple[Tensor, Tensor]:
        return self.mean / self.share, self.variance / self.share

    def _can_convolve(self, x: Tensor) -> bool:
        """The kernel is for float32, so autocast is left to torch. So is a grid that would fill half a tile or less."""
        conv = self.conv
        fits = (conv.kernel_size, conv.stride, conv.padding) == ((3, 3), (1, 1), (1, 1)) and min(x.shape[2:]) > 2
        types = x.dtype == conv.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        return x.is_cpu and fits and types

    def _can_fuse(self, x: Tensor) -> bool:
        fits = x.shape[1] % 16 == 0
        types = x.dtype in (torch.float32, torch.bfloat16) and self.bias.dtype == torch.float32
        return x.is_cpu and fits and types

    def folded(self) -> nn.Sequential:
        """The same function at inference, in the order that runtimes fuse best."""
        mean, variance = self._moments()
        conv, gain = copy.deepcopy(self.conv), (variance + EPSILON).rsqrt()
        conv.weight = nn.Parameter(conv.weight.detach() * gain[:, None, None, None])
        conv.bias = nn.Parameter(self.bias.detach() - mean * gain)
        return nn.Sequential(conv, nn.ReLU(), *[nn.MaxPool2d(2)] * self.pool)


class _Dense(nn.Conv2d):
    """A 1×1 convolution of one pixel, as a matrix product: the convolution's own backward pass is far slower."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input.flatten(1), self.weight.flatten(1), self.bias)[:, :, None, None]


def dense_block(inputs: int, outputs: int) -> ConvBlock:
    """A dense layer with its normalisation and ReLU. It flattens any grid, and gives the channels of one pixel."""
    block = ConvBlock(inputs, outputs, kernel=1)
    block.conv = _Dense(inputs, outputs, 1, bias=False)
    return block


def for_inference(network: nn.Module) -> nn.Module:
    """A copy on the CPU, in evaluation mode, with every block folded."""
    network = copy.deepcopy(network).cpu()
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, ConvBlock):
                setattr(parent, name, child.folded())
    return network.eval().requires_grad_(False)
