"""The focal loss (Lin et al. 2017, arXiv:1708.02002), from logits."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from foveal.errors import FovealError
from foveal.kernels import losses as kernels
from foveal.losses._fused import FusedLoss, at_least_float32, holds_values

type Balance = str | Tensor | Sequence[float] | NDArray[Any] | None

# Stands in for -infinity, so that a masked class times a zero target is zero.
_LOWEST_LOGIT = -1e30


def focal_loss(
    logits: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    activation: str = "softmax",
    balance: Balance = None,
    reduction: str = "mean",
    background: bool = False,
) -> Tensor:
    """−(1 − p)^γ ln p: cross-entropy that discounts what is already classified well.

    Args:
        logits: [N, C] or [N, C, ...]. Half precision is computed, and returned, in float32.
        target: class indices [N] or [N, ...], or multi-hot values of 0 to 1 shaped like the logits. An index of −1
            or a row of zeros is unlabelled, and adds neither loss nor gradient.
        gamma: 0 or more; 0 gives cross-entropy.
        activation: "softmax" scores the true class. "sigmoid" sums every class's own yes or no.
        balance: a weight for each class's term; "batch", which gives every class in the batch an equal say; or
            "visualmesh", which scores every class against the rest, weighted by greatest count / own count.
        reduction: "mean" over the labelled samples, "sum", or "none" for a loss per sample.
        background: under sigmoid, a row of zeros is a sample of none of the classes, instead of unlabelled.
    """
    logits = at_least_float32("logits", logits)
    if target.is_floating_point():
        target = at_least_float32("target", target)
    if balance is None or isinstance(balance, str):
        named, weights = balance, None
    else:
        named, weights = None, torch.as_tensor(balance, dtype=logits.dtype, device=logits.device)
    return _FOCAL(logits, target, weights, reduction, gamma, activation, named, background)


class FocalLoss(nn.Module):
    """`focal_loss` with its options fixed. Class weights are a buffer, so they move with the module."""

    weights: Tensor | None

    def __init__(
        self,
        gamma: float = 2.0,
        activation: str = "softmax",
        balance: Balance = None,
        reduction: str = "mean",
        background: bool = False,
    ) -> None:
        super().__init__()
        self.balance = balance if isinstance(balance, str) else None
        kernels.check_focal_options(gamma, activation, self.balance, reduction, background)
        self.gamma, self.activation, self.reduction, self.background = gamma, activation, reduction, background
        explicit = balance is not None and self.balance is None
        self.register_buffer("weights", torch.as_tensor(balance) if explicit else None)

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        balance = self.balance if self.weights is None else self.weights
        return focal_loss(logits, target, self.gamma, self.activation, balance, self.reduction, self.background)

    def extra_repr(self) -> str:
        return f"gamma={self.gamma}, activation={self.activation!r}, reduction={self.reduction!r}"


def _check(
    logits: Tensor,
    target: Tensor,
    weights: Tensor | None,
    reduction: str,
    gamma: float,
    activation: str,
    balance: str | None,
    background: bool,
) -> None:
    kernels.check_focal_options(gamma, activation, balance, reduction, background)
    integers = not (target.is_floating_point() or target.dtype is torch.bool) or target.numel() == 0
    kernels.check_focal_shapes(logits.shape, target.shape, integers, None if weights is None else weights.shape)


def _kernel(
    logits: NDArray[Any],
    target: NDArray[Any],
    weights: NDArray[Any] | None,
    reduction: str,
    gamma: float,
    activation: str,
    balance: str | None,
    background: bool,
    *,
    gradient: bool,
) -> kernels.LossAndGradient:
    chosen = balance if weights is None else weights
    return kernels.focal_loss(logits, target, gamma, activation, chosen, reduction, background, gradient=gradient)


def _tensor_form(
    logits: Tensor,
    target: Tensor,
    weights: Tensor | None,
    reduction: str,
    gamma: float,
    activation: str,
    balance: str | None,
    background: bool,
) -> Tensor:
    """The same loss on any device. No shape or branch depends on a value, so the host never waits."""
    classes, multi_hot = logits.shape[1], target.ndim == logits.ndim
    target = target.to(logits.dtype) if multi_hot else target.long()
    _assert_in_range(logits, target, weights)

    # From here on, classes are the last axis.
    x = logits.movedim(1, -1)
    if multi_hot:
        y = target.movedim(1, -1)
        has_class = (y > 0).any(-1)
        labelled = torch.ones_like(has_class) if background else has_class
    else:
        y = target.unsqueeze(-1) == torch.arange(classes, device=target.device)
        has_class = labelled = target >= 0
    x = torch.where(labelled.unsqueeze(-1), x, 0)
    x = torch.where(x < _LOWEST_LOGIT, _LOWEST_LOGIT, x)

    if balance is not None:
        counts = y.reshape(-1, classes).sum(0).to(x.dtype)
        backgrounds = (labelled & ~has_class).sum().to(x.dtype)
        present = ((counts > 0).sum() + (backgrounds > 0)).to(x.dtype)
        share = labelled.sum() / present.clamp_min(1) if balance == "batch" else counts.max()
        weights = torch.where(counts > 0, share / torch.where(counts > 0, counts, 1), 0)
    elif weights is None:
        weights = x.new_ones(classes)

    if activation == "sigmoid":
        y = y.to(x.dtype)
        terms = _against_rest(x, y, gamma)
        if balance == "batch":  # a class's say is its samples' whole loss, their noes included
            losses = terms.sum(-1) * torch.where(has_class, (y * weights).sum(-1), share / backgrounds.clamp_min(1))
        else:
            losses = (terms * weights).sum(-1)
    elif balance == "visualmesh":
        losses = (_against_rest(_log_odds(x.log_softmax(-1)), y.to(x.dtype), gamma) * weights).sum(-1)
    elif multi_hot:
        losses = (_true_class(x.log_softmax(-1), gamma) * y * weights).sum(-1)
    else:
        label = target.clamp_min(0).unsqueeze(-1)
        losses = (_true_class(x.log_softmax(-1).gather(-1, label), gamma) * weights[label]).squeeze(-1)

    losses = torch.where(labelled, losses, 0)
    if reduction == "none":
        return losses
    return losses.sum() / labelled.sum().clamp_min(1) if reduction == "mean" else losses.sum()


def _assert_in_range(logits: Tensor, target: Tensor, weights: Tensor | None) -> None:
    if holds_values(target):
        array = None if weights is None else weights.detach().numpy()
        if problem := kernels.describe_out_of_range(target.detach().numpy(), logits.shape, array):
            raise FovealError(problem)
        return
    # The device stops with an assertion of its own, as it does for cross_entropy.
    lowest, highest = (0, 1) if target.ndim == logits.ndim else (-1, logits.shape[1] - 1)
    valid = ((target >= lowest) & (target <= highest)).all()
    if weights is not None:
        valid = valid & (weights.isfinite() & (weights >= 0)).all()
    if torch.compiler.is_compiling() or not torch._C._are_functorch_transforms_active():
        torch._assert_async(valid, "focal_loss: a label or a class weight is out of range")
    else:  # vmap cannot batch an assertion, but it can an index that is out of bounds
        valid.new_zeros(1).gather(0, (~valid).long().unsqueeze(0))


def _focus(miss: Tensor, gamma: float) -> Tensor:
    return miss.clamp_min(1e-30) ** gamma  # below gamma 1, the slope at 0 is infinite


def _true_class(log_p: Tensor, gamma: float) -> Tensor:
    return _focus(-log_p.expm1(), gamma) * -log_p


def _against_rest(log_odds: Tensor, y: Tensor, gamma: float) -> Tensor:
    """Each class's own yes or no."""
    log_p, log_q = logsigmoid(log_odds), logsigmoid(-log_odds)
    return _focus(y * log_q.exp() + (1 - y) * log_p.exp(), gamma) * -(y * log_p + (1 - y) * log_q)


def _log_odds(log_p: Tensor) -> Tensor:
    """ln(p / (1 − p)). Only the top class's p can round to 1, so its complement is summed from the others."""
    is_top = log_p.argmax(-1, keepdim=True) == torch.arange(log_p.shape[-1], device=log_p.device)
    others = torch.where(is_top, _LOWEST_LOGIT, log_p)
    second = others.detach().amax(-1, keepdim=True)  # logsumexp's backward pass loses precision far from zero
    top_log_q = second + (others - second).logsumexp(-1, keepdim=True)
    return log_p - torch.where(is_top, top_log_q, torch.log1p(-others.exp()))


_FOCAL = FusedLoss(
    "focal_loss", "float gamma, str activation, str? balance, bool background", _check, _kernel, _tensor_form
)
