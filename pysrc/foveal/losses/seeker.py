"""The Visual Mesh's seeker loss, for networks that point from each node to the nearest object."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from foveal.kernels import losses as kernels
from foveal.losses._fused import FusedLoss, at_least_float32

_SIGN_FADES = 0.5  # from here on, a target's sign matters less, or not at all
_FAR_AWAY = 0.75


def seeker_loss(prediction: Tensor, targets: Tensor, form: str = "blended", reduction: str = "mean") -> Tensor:
    """Squared error against the nearest target, asking only for "far away" where the target is far away.

    Args:
        prediction: offsets [N, 2], usually from tanh. Half precision is computed, and returned, in float32.
        targets: candidates [N, T, 2] padded with NaN, or one each as [N, 2]. The one nearest to the prediction counts,
            clipped to ±1. A point with nothing but padding adds neither loss nor gradient.
        form: "blended" lets the sign fade between 0.5 and 0.75. "tiers" has three hard tiers for each component.
        reduction: "mean", "sum", or "none" for an error per point. The blended mean is that of the near points plus
            that of the far ones.
    """
    prediction = at_least_float32("prediction", prediction)
    return _SEEKER(prediction, targets.to(prediction.dtype), None, reduction, form)


class SeekerLoss(nn.Module):
    """`seeker_loss` with its options fixed."""

    def __init__(self, form: str = "blended", reduction: str = "mean") -> None:
        super().__init__()
        kernels.check_seeker_options(form, reduction)
        self.form, self.reduction = form, reduction

    def forward(self, prediction: Tensor, targets: Tensor) -> Tensor:
        return seeker_loss(prediction, targets, self.form, self.reduction)

    def extra_repr(self) -> str:
        return f"form={self.form!r}, reduction={self.reduction!r}"


def _check(prediction: Tensor, targets: Tensor, _weights: None, reduction: str, form: str) -> None:
    kernels.check_seeker_options(form, reduction)
    kernels.check_seeker_shapes(prediction.shape, targets.shape)


def _kernel(
    prediction: NDArray[Any], targets: NDArray[Any], _weights: None, reduction: str, form: str, *, gradient: bool
) -> kernels.LossAndGradient:
    return kernels.seeker_loss(prediction, targets, form, reduction, gradient=gradient)


def _tensor_form(prediction: Tensor, targets: Tensor, _weights: None, reduction: str, form: str) -> Tensor:
    """The same loss on any device. No shape or branch depends on a value, so the host never waits."""
    nearest = _nearest(prediction.detach(), targets if targets.ndim == 3 else targets.unsqueeze(1))
    labelled = ~nearest.isnan().any(1, keepdim=True)
    x, y = torch.where(labelled, prediction, 0), torch.where(labelled, nearest, 0).clamp(-1, 1)
    labelled = labelled.squeeze(1)

    signed, signless = (x - y) ** 2, (x.abs() - y.abs()) ** 2
    if form == "tiers":
        forgiven = (y.abs() >= _FAR_AWAY) & (x.abs() > _FAR_AWAY)
        errors = (torch.where(y.abs() < _SIGN_FADES, signed, signless) * ~forgiven).mean(1)
        groups = [labelled]
    else:
        fade = ((y.abs() - _SIGN_FADES) / (_FAR_AWAY - _SIGN_FADES)).clamp(0, 1)
        x_reach, y_reach = x.abs().amax(1), y.abs().amax(1)
        far = y_reach >= _FAR_AWAY
        # Multiplying by the mask, where selecting would not, lets a NaN prediction show in the loss.
        far_errors = (x_reach - y_reach) ** 2 * (x_reach < _FAR_AWAY)
        errors = torch.where(far, far_errors, signed.lerp(signless, fade).mean(1))
        groups = [labelled & ~far, far]

    if reduction == "mean":
        return torch.stack([(errors * group).sum() / group.sum().clamp_min(1) for group in groups]).sum()
    return errors.sum() if reduction == "sum" else errors


def _nearest(prediction: Tensor, candidates: Tensor) -> Tensor:
    """Each point's nearest candidate, which is padding only where there is nothing else."""
    if candidates.shape[1] == 0:
        return torch.full_like(prediction, torch.nan)
    largest = torch.finfo(prediction.dtype).max
    distances = (candidates.detach() - prediction.unsqueeze(1)).square().sum(2).nan_to_num(largest, largest)
    index = distances.masked_fill(candidates.isnan().any(2), torch.inf).argmin(1)
    return candidates.gather(1, index[:, None, None].expand(-1, 1, 2)).squeeze(1)


_SEEKER = FusedLoss("seeker_loss", "str form", _check, _kernel, _tensor_form)
