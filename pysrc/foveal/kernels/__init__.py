"""The C kernels, on NumPy arrays. The batch axis is always there."""

from foveal.kernels.losses import focal_loss, seeker_loss
from foveal.kernels.settings import instruction_set, instruction_sets, set_instruction_set, set_threads, threads

__all__ = [
    "focal_loss",
    "instruction_set",
    "instruction_sets",
    "seeker_loss",
    "set_instruction_set",
    "set_threads",
    "threads",
]
