"""Choosing a device, and what it is good at."""

import ctypes
import platform
from functools import cache

import torch
from torch import Tensor

from foveal.errors import FovealError
from foveal.training.processes import local_rank

DATA_SHARE = 0.5  # of a GPU's free memory


def choose_device(name: str | None) -> torch.device:
    """The named device, which must be there; or CUDA if there is one, and else the CPU."""
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(str(name).lower())
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise FovealError(f"the device must be cpu, cuda or cuda:N, not {name!r}")
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", local_rank())
    if device.type == "cuda" and device.index >= torch.cuda.device_count():
        raise FovealError(f"there is no device {device}: torch sees {torch.cuda.device_count()} GPUs")
    return device


def is_accelerator(device: torch.device) -> bool:
    """Whether work is queued for the device, so that each launch costs time and each look at a value a wait."""
    return device.type != "cpu"


def room_for_data(device: torch.device) -> int:
    """In bytes. With none, the CPU's kernels make every batch."""
    return int(torch.cuda.mem_get_info(device)[0] * DATA_SHARE)


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Without waiting. torch does not reuse the pinned copy until the transfer is over."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def keep_freed_memory() -> None:
    """Stop glibc returning each step's activations to the system: faulting them back in costs a fifth of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 512 << 20)
        mallopt(mmap_threshold, 32 << 20)  # the most that it allows
