"""The compiled bindings. The modules beside this one give the rest their types."""

from typing import Any

from numpy.typing import ArrayLike, DTypeLike, NDArray

def dense(values: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`values` as a C-contiguous, aligned array; itself where it already is one."""

def output(out: NDArray[Any] | None, shape: tuple[int, ...], dtype: DTypeLike, *inputs: NDArray[Any]) -> NDArray[Any]:
    """A new array, or the caller's `out` once it is known to be safe for C to fill while reading `inputs`."""

def checked_images(images: ArrayLike) -> NDArray[Any]:
    """Dense [N,H,W] or [N,H,W,C], of uint8 or float32."""

def __getattr__(name: str) -> Any: ...
