"""Kernels on batches of pictures: [N,H,W] or [N,H,W,C] with up to four channels, of uint8 or float32."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foveal.errors import FovealError
from foveal.kernels import _native
from foveal.kernels._arrays import dense, output

Images = NDArray[Any]
Size = int | tuple[int, int]

_BORDERS = ("constant", "replicate", "reflect")  # in the order of fv_border
_MAX_WINDOW = 255
_WHOLE = (int, np.integer)  # several times quicker to test for than numbers.Integral


def checked(images: ArrayLike) -> Images:
    array = np.asarray(images)
    shape = array.shape
    if not (len(shape) == 3 or (len(shape) == 4 and 0 < shape[3] <= 4)) or not (shape[1] and shape[2]):
        raise FovealError(f"images must be [N,H,W] or [N,H,W,C] with 1 to 4 channels, not {list(shape)}")
    if array.dtype.char == "B":
        return np.ascontiguousarray(array)
    if array.dtype.kind != "f":
        raise FovealError(f"images must be uint8 or floating point, not {array.dtype}")
    return dense(array, np.float32)


def _resized(images: Images, size: Size | None) -> tuple[int, ...]:
    if size is None:
        return images.shape
    height, width = size if isinstance(size, (tuple, list)) and len(size) == 2 else (size, size)
    if not (isinstance(height, _WHOLE) and isinstance(width, _WHOLE) and height > 0 and width > 0):
        raise FovealError(f"size must be a positive whole number or (height, width), not {size!r}")
    return (len(images), height, width, *images.shape[3:])


def _colour(fill: ArrayLike, images: Images) -> list[float]:
    """A value for each of four channels."""
    if isinstance(fill, (int, float)):
        return [fill] * 4
    values = np.ravel(fill).tolist()
    if len(values) not in (1, *images.shape[3:]):
        raise FovealError(f"fill must be one value, or one for each channel, not {len(values)}")
    return (values * 4)[:4]


def _check_window(size: int, sigma: float) -> None:
    if not (isinstance(size, _WHOLE) and 1 <= size <= _MAX_WINDOW and size % 2):
        raise FovealError(f"size must be an odd number from 1 to {_MAX_WINDOW}, not {size!r}")
    if not 1e-30 < sigma < 1e30:
        raise FovealError(f"sigma must be positive and finite, not {sigma!r}")


def _set_per_image(table: NDArray[Any], columns: int | slice, name: str, values: ArrayLike) -> None:
    try:
        table[:, columns] = values
    except (TypeError, ValueError):
        raise FovealError(f"{name} must be one for all the images or one for each, not {np.shape(values)}") from None


def resize(images: ArrayLike, size: Size, *, out: Images | None = None) -> Images:
    """Antialiased bilinear resizing to a side or (height, width), as Pillow does it."""
    images = checked(images)
    out = output(out, _resized(images, size), images.dtype, images)
    _native.resize(out, images)
    return out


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
    images, matrices = checked(images), dense(matrices, np.float64)
    count = len(images)
    if matrices.shape not in ((count, 2, 3), (count, 3, 3)):
        raise FovealError(f"matrices must be [{count},2,3] or [{count},3,3], not {list(matrices.shape)}")
    if interpolation not in ("linear", "nearest"):
        raise FovealError(f"interpolation must be 'linear' or 'nearest', not {interpolation!r}")
    if border not in _BORDERS:
        raise FovealError(f"border must be one of {', '.join(_BORDERS)}, not {border!r}")
    out = output(out, _resized(images, size), images.dtype, images, matrices)
    _native.warp(out, images, matrices, interpolation == "nearest", _BORDERS.index(border), _colour(fill, images))
    return out


def blur(images: ArrayLike, size: int = 5, sigma: float = 1.0, *, out: Images | None = None) -> Images:
    """Gaussian blur, with reflected borders."""
    images = checked(images)
    _check_window(size, sigma)
    out = output(out, images.shape, images.dtype, images)
    _native.blur(out, images, size, sigma)
    return out


def local_contrast(images: ArrayLike, size: int = 9, sigma: float = 2.0, *, out: Images | None = None) -> Images:
    """Local contrast normalisation of each channel, as float32: v / max(s, mean of s, 1e-4).

    Here v = x − G∗x and s = √(G∗v²), for a Gaussian window G with reflected borders. uint8 is read as 0 to 1.
    """
    images = checked(images)
    _check_window(size, sigma)
    out = output(out, images.shape, np.float32, images)
    _native.local_contrast(out, images, size, sigma)
    return out


def standardize(images: ArrayLike, *, out: Images | None = None) -> Images:
    """Zero mean and unit variance over each whole image, as float32. A flat image gives zeros."""
    images = checked(images)
    out = output(out, images.shape, np.float32, images)
    _native.standardize(out, images)
    return out


def luma(images: ArrayLike, *, out: Images | None = None) -> Images:
    """BT.601 luma, [N,H,W] of the input's type. Alpha is ignored."""
    images = checked(images)
    out = output(out, images.shape[:3], images.dtype, images)
    _native.luma(out, images)
    return out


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
    images = checked(images)
    factors: Any = (saturation, contrast, brightness, brightness, brightness, gamma)  # the fields of fv_tone
    tones = np.empty((len(images), len(factors)), np.float32)
    if {*map(type, factors)} <= {int, float}:
        tones[:] = factors
    else:
        names = ("saturation", "contrast", *["brightness"] * 3, "gamma")
        for column, (name, values) in enumerate(zip(names, factors, strict=True)):
            _set_per_image(tones, column, name, values)
    out = output(out, images.shape, images.dtype, images)
    _native.jitter(out, images, tones)
    return out


def erase(images: ArrayLike, boxes: ArrayLike, fill: ArrayLike = 0, *, out: Images | None = None) -> Images:
    """Paint a box in each image. `boxes` is [N,4] or [4]: left, top, width and height, clipped to the image."""
    images, boxes = checked(images), np.asarray(boxes)
    if boxes.dtype.kind not in "iu":
        raise FovealError(f"boxes must be whole numbers, not {boxes.dtype}")
    each = np.empty((len(images), 4))
    _set_per_image(each, slice(None), "boxes", boxes)
    out = output(out, images.shape, images.dtype, images)
    _native.erase(out, images, each.clip(-(2**31), 2**31 - 1).astype(np.int32), _colour(fill, images))
    return out
