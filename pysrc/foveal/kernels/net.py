"""The two steps of a convolutional block, on arrays [N,H,W,C]. `foveal.nn.blocks` puts them under autograd."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foveal.errors import FovealError
from foveal.kernels import _native
from foveal.kernels._native import dense


def convolve(values: NDArray[np.float32], filters: NDArray[np.float32]) -> NDArray[np.float32]:
    """By filters [3,3,C,outputs], with a border of zeros."""
    if values.ndim != 4 or filters.shape[:-1] != (3, 3, values.shape[3]):
        raise FovealError("expected values of shape [N,H,W,C], and filters of shape [3,3,C,outputs]")
    out = np.empty((*values.shape[:3], filters.shape[3]), np.float32)
    _native.convolve(out, dense(values, np.float32), dense(filters, np.float32))
    return out


def input_gradient(gradient: NDArray[np.float32], filters: NDArray[np.float32]) -> NDArray[np.float32]:
    """Of `convolve`, from the gradient of its output."""
    return convolve(gradient, filters[::-1, ::-1].swapaxes(2, 3))


def filter_gradient(gradient: NDArray[np.float32], values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Of `convolve`, from the gradient of its output."""
    if values.ndim != 4 or gradient.shape[:-1] != values.shape[:3]:
        raise FovealError("expected values of shape [N,H,W,C], and a gradient of shape [N,H,W,outputs]")
    out = np.empty((3, 3, values.shape[3], gradient.shape[3]), np.float32)
    _native.convolve_filter_gradient(out, dense(gradient, np.float32), dense(values, np.float32))
    return out


class PoolNormRelu:
    """One forward pass, with what its backward pass needs. `moments` is each channel's mean and variance.

    Values are float32, or int16 holding the bits of bfloat16, which NumPy lacks.
    """

    def __init__(self, values: NDArray[Any], bias: NDArray[np.float32], pooled: bool, epsilon: float) -> None:
        if values.ndim != 4 or values.dtype not in (np.float32, np.int16) or bias.shape != values.shape[3:]:
            raise FovealError("expected float32 or bfloat16 values of shape [N,H,W,C], and C biases")
        values = dense(values)
        count, height, width, channels = values.shape
        self._shape = (count, height >> pooled, width >> pooled, channels)
        self._layer = (*values.shape, pooled, values.dtype == np.int16)
        self._bias, self._epsilon, self._dtype = dense(bias, np.float32), epsilon, values.dtype
        self._kept = np.empty(self._shape, np.float32) if pooled else values
        self.moments = np.empty((2, channels), np.float32)
        self.out = np.empty(self._shape, values.dtype)
        _native.pool_norm_relu(self.out, self._kept, self.moments, values, self._bias, epsilon, self._layer)

    def backward(self, gradient: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.float32]]:
        """The gradients of the values and of the bias."""
        if gradient.shape != self._shape or gradient.dtype != self._dtype:
            raise FovealError(f"the gradient must be a {self._dtype} array of shape {self._shape}")
        of_values, of_bias = np.empty(self._layer[:4], self._dtype), np.empty_like(self._bias)
        _native.pool_norm_relu_backward(
            of_values, of_bias, dense(gradient), self._kept, self.moments, self._bias, self._epsilon, self._layer
        )
        return of_values, of_bias
