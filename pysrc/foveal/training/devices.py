"""Choosing a device, and what it is good at."""

import ctypes
import platform
from functools import cache

import torch

from foveal.errors import FovealError


def choose_device(name: str | None) -> torch.device:
    """The named device, which must be there; or CUDA if there is one, and else the CPU."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(str(name).lower())
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise FovealError(f"the device must be cpu, cuda or cuda:N, not {name!r}")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise FovealError(f"there is no device {name}: torch sees {torch.cuda.device_count()} GPUs")
    return device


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
