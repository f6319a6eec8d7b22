"""Turning callers' arrays into the dense, aligned ones that C expects."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from foveal.errors import FovealError


def dense(values: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`values` as a C-contiguous, aligned array; itself where it already is one."""
    array = np.asarray(values, dtype, order="C")
    return array if array.flags.aligned else array.copy()


def output(out: NDArray[Any] | None, shape: tuple[int, ...], dtype: DTypeLike, *inputs: NDArray[Any]) -> NDArray[Any]:
    """A new array, or the caller's `out` once it is known to be safe for C to fill while reading `inputs`."""
    if out is None:
        return np.empty(shape, dtype)
    if not isinstance(out, np.ndarray) or out.shape != shape or out.dtype != dtype:
        raise FovealError(f"out must be a {np.dtype(dtype)} array of shape {shape}")
    if not out.flags.carray:
        raise FovealError("out must be writable, aligned and C-contiguous")
    if any(np.may_share_memory(out, source) for source in inputs):
        raise FovealError("out must not overlap an input")
    return out
