"""How many threads the kernels use, and which instruction set."""

import os

from foveal.errors import FovealError
from foveal.kernels import _native


def set_threads(count: int | None) -> None:
    """Limit the kernels, and models loaded from now on, to `count` threads. None means every available core."""
    if count is not None and count < 1:
        raise FovealError(f"the number of threads must be at least 1, not {count}")
    _native.set_threads(count or 0)


def threads() -> int:
    return _native.threads()


def instruction_sets() -> list[str]:
    """The sets that this processor has, narrowest first."""
    return list(_native.supported_isas())


def instruction_set() -> str:
    return _native.active_isa()


def set_instruction_set(name: str) -> None:
    supported = _native.supported_isas()
    if name.lower() not in supported:
        raise FovealError(f"this processor has no instruction set {name!r}; it has {', '.join(supported)}")
    _native.use_isa(supported[name.lower()])


if _count := os.environ.get("FOVEAL_THREADS"):
    if not _count.strip().isdecimal():
        raise FovealError(f"FOVEAL_THREADS must be a whole number, not {_count!r}")
    set_threads(int(_count))
if _name := os.environ.get("FOVEAL_SIMD"):
    set_instruction_set(_name)
