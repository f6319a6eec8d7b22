"""Focal and seeker losses for torch: one C kernel for value and gradient on the CPU, tensor operations elsewhere."""

from foveal.losses.focal import FocalLoss, focal_loss
from foveal.losses.seeker import SeekerLoss, seeker_loss

__all__ = ["FocalLoss", "SeekerLoss", "focal_loss", "seeker_loss"]
