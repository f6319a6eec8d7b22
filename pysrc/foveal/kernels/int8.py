"""A chain of int8 convolutions, from RGB pictures to probabilities. csrc/net/net.h gives the arithmetic."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foveal.errors import FovealError
from foveal.kernels import _native

PANEL = 16  # units are packed, and so padded, in groups of this many
FEATURES = 4


class Layer(NamedTuple):
    """`weights` are [units, channels, kernel, kernel]. `scales` take each unit's sum to the next layer's bytes."""

    weights: NDArray[np.int8]
    biases: NDArray[np.int32]
    scales: NDArray[np.float32]
    stride: int = 1
    padding: int = 0
    pooled: bool = False


def is_fast() -> bool:
    """Whether this processor runs a `Chain` sooner than ONNX Runtime would."""
    return _native.int8_is_fast()


class Chain:
    """A feature becomes the byte round(feature / step) + zero. The last layer gives logits from channels' maxima."""

    def __init__(self, layers: Sequence[Layer], size: int, step: float, zero: int) -> None:
        packed: list[tuple[Any, ...]] = []
        channels = FEATURES
        for layer in layers:
            packed.append(_packed(layer, channels, 0 if packed else zero, PANEL if packed else FEATURES))
            channels = len(layer.weights)
        self._picture, self._classes = (size, size, 3), channels
        self._native = _native.Int8Chain(tuple(packed), size, channels, step, zero)
        self(np.empty((0, *self._picture), np.uint8))  # which checks the rest

    def __call__(self, pictures: NDArray[np.uint8]) -> NDArray[np.float32]:
        if pictures.shape[1:] != self._picture or pictures.dtype != np.uint8:
            raise FovealError(f"expected uint8 pictures of {self._picture}, not {pictures.dtype} {pictures.shape[1:]}")
        out = np.empty((len(pictures), self._classes), np.float32)
        self._native.classify(out, np.ascontiguousarray(pictures))
        return out


def _packed(layer: Layer, channels: int, zero: int, multiple: int) -> tuple[Any, ...]:
    """The layer for an input whose channels have been padded to a `multiple`, and any faster form of its weights."""
    units, kernel = len(layer.weights), layer.weights.shape[-1]
    shapes = layer.weights.shape, layer.biases.shape, layer.scales.shape
    if shapes != ((units, channels, kernel, kernel), (units,), (units,)) or not layer.weights.size:
        raise FovealError(f"a layer on {channels} channels cannot have weights, biases and scales of {shapes}")
    more, wider = (0, -units % PANEL), (0, -channels % multiple)
    weights = np.pad(layer.weights.astype(np.int8).transpose(0, 2, 3, 1), [more, (0, 0), (0, 0), wider])
    panels = weights.reshape(len(weights) // PANEL, PANEL, -1, 4).swapaxes(1, 2)
    biases = (np.pad(layer.biases, more) - zero * weights.sum((1, 2, 3))).astype(np.int32)
    scales = np.pad(layer.scales, more).astype(np.float32)
    (aligned := _aligned(panels.size, np.int8))[:] = panels.ravel()
    packed = aligned, biases, scales, kernel, layer.stride, layer.padding, layer.pooled
    if not (count := _native.int8_transform(None, packed, weights.shape[3])):
        return packed, None
    transformed = _aligned(count, np.int16)
    _native.int8_transform(transformed, packed, weights.shape[3])
    return packed, transformed


def _aligned(count: int, dtype: type[np.integer]) -> NDArray[Any]:
    """An array in which no vector straddles two cache lines."""
    room = np.empty(count + 64, dtype)
    return room[-room.ctypes.data % 64 // room.itemsize :][:count]
