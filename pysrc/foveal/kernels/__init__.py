"""The C kernels, on NumPy arrays. The batch axis is always there."""

from foveal.kernels.settings import instruction_set, instruction_sets, set_instruction_set, set_threads, threads

__all__ = ["instruction_set", "instruction_sets", "set_instruction_set", "set_threads", "threads"]
