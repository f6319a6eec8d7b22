"""Kernels on batches of pictures: [N,H,W] or [N,H,W,C] with up to four channels, of uint8 or float32."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foveal.errors import FovealError
from foveal.kernels import _native

type Images = NDArray[Any]
type Size = int | tuple[int, int]

_BORDERS = ("constant", "replicate", "reflect")  # in the order of fv_border
_MAX_WINDOW = 255
_WHOLE = (int, np.integer)  # several times quicker to test for than numbers.Integral


def _check_window(size: int, sigma: float) -> None:
    if not (isinstance(size, _WHOLE) and 1 <= size <= _MAX_WINDOW and size % 2):
        raise FovealError(f"size must be an odd number from 1 to {_MAX_WINDOW}, not {size!r}")
    if not 1e-30 < sigma < 1e30:
        raise FovealError(f"sigma must be positive and finite, not {sigma!r}")


def resize(images: ArrayLike, size: Size, *, out: Images | None = None) -> Images:
    """Antialiased bilinear resizing to a side or (height, width), as Pillow does it."""
    return _native.resize(images, size, out)


def warp(
    images: ArrayLike,
    matrices: ArrayLike,
    size: Size | None = None,
    interpolation: Literal["linear", "nearest"] = "linear",
    border: Literal["constant", "replicate", "reflect"] = "replicate",
    fill: ArrayLike = 0,
    *,
    out: Images | None = None,
) -> Images:
    """Warp each image by its own [2,3] or [3,3] matrix, from input to output pixels.

    Integer coordinates are pixel centres. `size` is a side or (height, width). "reflect" does not repeat the edge
    pixel. A warp does not antialias: shrink with `resize`.
    """
    if interpolation not in ("linear", "nearest"):
        raise FovealError(f"interpolation must be 'linear' or 'nearest', not {interpolation!r}")
    if border not in _BORDERS:
        raise FovealError(f"border must be one of {', '.join(_BORDERS)}, not {border!r}")
    return _native.warp(images, matrices, size, interpolation == "nearest", _BORDERS.index(border), fill, out)


def blur(images: ArrayLike, size: int = 5, sigma: float = 1.0, *, out: Images | None = None) -> Images:
    """Gaussian blur, with reflected borders."""
    _check_window(size, sigma)
    return _native.blur(images, size, sigma, out)


def local_contrast(images: ArrayLike, size: int = 9, sigma: float = 2.0, *, out: Images | None = None) -> Images:
    """Local contrast normalisation of each channel, as float32: v / max(s, mean of s, 1e-4).

    Here v = x − G∗x and s = √(G∗v²), for a Gaussian window G with reflected borders. uint8 is read as 0 to 1.
    """
    _check_window(size, sigma)
    return _native.local_contrast(images, size, sigma, out)


def standardize(images: ArrayLike, *, out: Images | None = None) -> Images:
    """Zero mean and unit variance over each whole image, as float32. A flat image gives zeros."""
    return _native.standardize(images, out)


def luma(images: ArrayLike, *, out: Images | None = None) -> Images:
    """BT.601 luma, [N,H,W] of the input's type. Alpha is ignored."""
    return _native.luma(images, out)


def jitter(
    images: ArrayLike,
    brightness: ArrayLike = 1.0,
    contrast: ArrayLike = 1.0,
    saturation: ArrayLike = 1.0,
    gamma: ArrayLike = 1.0,
    *,
    out: Images | None = None,
) -> Images:
    """Scale saturation, contrast and brightness, clip to 0 to 1, and raise to `gamma`.

    Each factor is one number, or one per image. Alpha is kept.
    """
    return _native.jitter(images, brightness, contrast, saturation, gamma, out)


def erase(images: ArrayLike, boxes: ArrayLike, fill: ArrayLike = 0, *, out: Images | None = None) -> Images:
    """Paint a box in each image. `boxes` is [N,4] or [4]: left, top, width and height, clipped to the image."""
    images, boxes = _native.checked_images(images), np.asarray(boxes)
    if boxes.dtype.kind not in "iu":
        raise FovealError(f"boxes must be whole numbers, not {boxes.dtype}")
    try:
        each = np.broadcast_to(boxes, (len(images), 4))
    except ValueError:
        raise FovealError(f"boxes must be one for all the images or one for each, not {boxes.shape}") from None
    return _native.erase(images, _native.dense(each.astype(float).clip(-(2**31), 2**31 - 1), np.int32), fill, out)
