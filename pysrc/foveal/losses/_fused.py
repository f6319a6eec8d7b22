"""Joins a kernel that gives value and gradient together to autograd and to torch.compile."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from foveal.errors import FovealError
from foveal.kernels.losses import LossAndGradient


def at_least_float32(name: str, values: Tensor) -> Tensor:
    """Half precision would overflow a sum and flush small gradients to zero."""
    if values.dtype is torch.float32 or values.dtype is torch.float64:
        return values
    if not values.is_floating_point():
        raise FovealError(f"{name} must have a floating-point type, not {values.dtype}")
    return values.float()


def holds_values(tensor: Tensor) -> bool:
    """Whether Python can read the tensor at no cost: it is on the CPU, and no stand-in of a transform or tracer."""
    if not tensor.is_cpu or torch.compiler.is_compiling():
        return False
    transformed = torch._C._are_functorch_transforms_active() or torch._C._functorch.is_legacy_batchedtensor(tensor)
    return not (transformed or tensor._python_dispatch)  # type: ignore[attr-defined]


class FusedLoss:
    """A loss in both its forms; calling it picks one.

    Each function takes (scores, target, weights or None, reduction, *options). `kernel` takes them as NumPy arrays,
    with `gradient=`, and does its own checking. `options` declares their types, in torch's schema language.
    """

    def __init__(
        self,
        name: str,
        options: str,
        check: Callable[..., None],
        kernel: Callable[..., LossAndGradient],
        tensor_form: Callable[..., Tensor],
    ) -> None:
        self.check, self.kernel, self.tensor_form = check, kernel, tensor_form

        # The compiler needs an operator, but one costs more per call than a small batch does, so eager code avoids it.
        def run(scores: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
            loss, gradient = self.run_kernel(True, scores, *others)
            return torch.from_numpy(loss), torch.from_numpy(gradient).contiguous()

        def describe(scores: Tensor, target: Tensor, weights: Any, reduction: str, *_: Any) -> tuple[Tensor, Tensor]:
            samples = scores.shape[:1] + scores.shape[2:]
            return scores.new_empty(samples if reduction == "none" else ()), scores.new_empty(scores.shape)

        def remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
            ctx.save_for_backward(output[1])
            ctx.mark_non_differentiable(output[1])

        def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
            return ctx.saved_tensors[0] * _per_score(upstream), *[None] * (len(ctx.needs_input_grad) - 1)

        schema = f"(Tensor scores, Tensor target, Tensor? weights, str reduction, {options}) -> (Tensor, Tensor)"
        self.operator = torch.library.custom_op(f"foveal::{name}", run, mutates_args=(), schema=schema)
        self.operator.register_fake(describe)
        self.operator.register_autograd(backward, setup_context=remember)

    def __call__(self, scores: Tensor, target: Tensor, weights: Tensor | None, *options: Any) -> Tensor:
        constants = not target.requires_grad and (weights is None or not weights.requires_grad)
        suits_kernel = constants and scores.is_cpu and target.is_cpu and scores.dtype is torch.float32
        if suits_kernel and holds_values(scores) and unpack_dual(scores).tangent is None:
            if scores.requires_grad and torch.is_grad_enabled():
                return _Eager.apply(scores, target, weights, options, self)
            return torch.from_numpy(self.run_kernel(False, scores, target, weights, *options).loss)

        if target.device != scores.device:
            raise FovealError(f"the target is on {target.device}, but the network's output is on {scores.device}")
        self.check(scores, target, weights, *options)
        if suits_kernel and torch.compiler.is_compiling():
            return self.operator(scores, target, weights, *options)[0]
        return self.tensor_form(scores, target, weights, *options)

    def run_kernel(
        self, gradient: bool, scores: Tensor, target: Tensor, weights: Tensor | None, *options: Any
    ) -> LossAndGradient:
        arrays = scores.detach().numpy(), target.numpy(), None if weights is None else weights.numpy()
        return self.kernel(*arrays, *options, gradient=gradient)


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, target: Tensor, weights: Tensor | None, options: tuple[Any, ...], loss: FusedLoss
    ) -> Tensor:
        value, ctx.gradient = loss.run_kernel(True, scores, target, weights, *options)
        ctx.loss, ctx.options = loss, options
        ctx.save_for_backward(scores, target, weights)
        return torch.from_numpy(value)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None, None]:
        if torch.is_grad_enabled():  # create_graph=True: the gradient must itself be differentiable
            inputs = ctx.saved_tensors
            value = ctx.loss.tensor_form(*inputs, *ctx.options)
            return torch.autograd.grad(value, inputs[0], upstream, create_graph=True)[0], None, None, None, None

        # Giving the array away lets autograd keep it without a copy. A second backward pass computes it again.
        array, ctx.gradient = ctx.gradient, None
        if array is None:
            array = ctx.loss.run_kernel(True, *ctx.saved_tensors, *ctx.options).gradient
        gradient = torch.from_numpy(array)
        if not holds_values(upstream):
            gradient = gradient * _per_score(upstream)
        elif upstream.ndim or upstream.item() != 1:
            gradient *= _per_score(upstream)
        return gradient, None, None, None, None


def _per_score(upstream: Tensor) -> Tensor:
    """The gradient of a reduced loss, or of one per sample, shaped to multiply [N, C, ...]."""
    return upstream.unsqueeze(1) if upstream.ndim else upstream
