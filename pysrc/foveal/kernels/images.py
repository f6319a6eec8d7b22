"""Kernels on batches of pictures: [N,H,W] or [N,H,W,C] with up to four channels, of uint8 or float32."""

from numbers import Integral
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


def checked(images: ArrayLike) -> Images:
    array = np.asarray(images)
    if array.ndim not in (3, 4) or 0 in array.shape[1:] or (array.ndim == 4 and array.shape[3] > 4):
        raise FovealError(f"images must be [N,H,W] or [N,H,W,C] with 1 to 4 channels, not {list(array.shape)}")
    if array.dtype.kind == "f":
        return dense(array, np.float32)
    if array.dtype != np.uint8:
        raise FovealError(f"images must be uint8 or floating point, not {array.dtype}")
    return dense(array)


def _resized(images: Images, size: Size | None) -> tuple[int, ...]:
    if size is None:
        return images.shape
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2 or not all(isinstance(side, Integral) and side > 0 for side in sides):
        raise FovealError(f"size must be a positive whole number or (height, width), not {size!r}")
    return (len(images), *sides, *images.shape[3:])


def _colour(fill: ArrayLike, images: Images) -> list[float]:
    """A value for each of four channels."""
    if isinstance(fill, int | float):
        return [fill] * 4
    values = np.ravel(fill).tolist()
    if len(values) not in (1, *images.shape[3:]):
        raise FovealError(f"fill must be one value, or one for each channel, not {len(values)}")
    return (values * 4)[:4]


def _check_window(size: int, sigma: float) -> None:
    if not (isinstance(size, Integral) and 1 <= size <= _MAX_WINDOW and size % 2):
        raise FovealError(f"size must be an odd number from 1 to {_MAX_WINDOW}, not {size!r}")
    if not 1e-30 < sigma < 1e30:
        raise FovealError(f"sigma must be positive and finite, not {sigma!r}")


def _per_image(name: str, values: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    try:
        return np.broadcast_to(np.asarray(values), shape)
    except ValueError:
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
    if matrices.shape == (count, 2, 3):
        affine, matrices = matrices, np.empty((count, 3, 3))
        matrices[:, :2], matrices[:, 2] = affine, (0, 0, 1)
    elif matrices.shape != (count, 3, 3):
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
    factors = {"saturation": saturation, "contrast": contrast, "brightness": brightness, "gamma": gamma}
    columns = np.stack([_per_image(name, values, (len(images),)) for name, values in factors.items()], axis=1)
    tones = dense(columns[:, [0, 1, 2, 2, 2, 3]], np.float32)  # the fields of fv_tone
    if not (np.isfinite(tones).all() and (tones >= 0).all() and tones[:, -1].all()):
        raise FovealError("factors must be finite and not negative, and gamma above zero")
    out = output(out, images.shape, images.dtype, images)
    _native.jitter(out, images, tones)
    return out


def erase(images: ArrayLike, boxes: ArrayLike, fill: ArrayLike = 0, *, out: Images | None = None) -> Images:
    """Paint a box in each image. `boxes` is [N,4] or [4]: left, top, width and height, clipped to the image."""
    images = checked(images)
    boxes = _per_image("boxes", boxes, (len(images), 4))
    if boxes.dtype.kind not in "iu":
        raise FovealError(f"boxes must be whole numbers, not {boxes.dtype}")
    out = output(out, images.shape, images.dtype, images)
    _native.erase(
        out, images, dense(boxes.astype(np.float64).clip(-(2**31), 2**31 - 1), np.int32), _colour(fill, images)
    )
    return out
