"""Graph layers over a neighbour table, forwards and backwards. Row counts include the off-screen node."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foveal.errors import FovealError
from foveal.kernels import _native
from foveal.kernels._native import dense, output
from foveal.kernels.mesh import rows_of

ACTIVATIONS = ("linear", "relu", "selu", "tanh", "sigmoid", "softmax")  # in the order of fv_activation
DILATIONS = tuple(2**level for level in range(_native.MAX_DILATION.bit_length()))


class Layer(NamedTuple):
    weights: NDArray[np.float32]
    """[1 + K, inputs, units], the node itself first and then its neighbours; [1, inputs, units] if dense."""
    biases: NDArray[np.float32]
    activation: str = "linear"
    dilation: int = 1
    """How many times each link is followed, always by the same slot."""

    @property
    def is_dense(self) -> bool:
        return len(self.weights) == 1


def _checked(layer: Layer, degree: int) -> tuple[NDArray[np.float32], NDArray[np.float32], int, int]:
    """A layer as the bindings take it."""
    weights, biases = dense(layer.weights, np.float32), dense(layer.biases, np.float32)
    if not 1 <= degree <= _native.MESH_MAX_DEGREE:
        raise FovealError(f"a node has 1 to {_native.MESH_MAX_DEGREE} neighbours, not {degree}")
    if weights.ndim != 3 or len(weights) not in (1, degree + 1) or not weights.size:
        raise FovealError(f"weights must have shape [{degree + 1} or 1, inputs, units], not {list(weights.shape)}")
    if biases.shape != weights.shape[2:]:
        raise FovealError(f"a layer of {weights.shape[2]} units has biases of shape {list(biases.shape)}")
    if layer.activation not in ACTIVATIONS:
        raise FovealError(f"unknown activation {layer.activation!r}; choose from {', '.join(ACTIVATIONS)}")
    if layer.dilation not in DILATIONS:
        raise FovealError(f"dilation must be one of {', '.join(map(str, DILATIONS))}, not {layer.dilation}")
    return weights, biases, ACTIVATIONS.index(layer.activation), 0 if layer.is_dense else layer.dilation


class Network:
    """A chain of layers. It keeps no state between runs, so threads may share it."""

    def __init__(self, layers: Sequence[Layer], degree: int) -> None:
        checked = [_checked(layer, degree) for layer in layers]
        if not checked:
            raise FovealError("a network needs at least one layer")
        self.degree, self.inputs = degree, checked[0][0].shape[1]
        self.outputs = self.inputs
        for number, (weights, *_) in enumerate(checked, 1):
            if weights.shape[1] != self.outputs:
                raise FovealError(f"layer {number} takes {weights.shape[1]} channels but is given {self.outputs}")
            self.outputs = weights.shape[2]
        self._network = _native.Network(checked, degree)

    def workspace_bytes(self, rows: int) -> int:
        return self._network.workspace(rows)

    def __call__(
        self,
        features: ArrayLike,
        neighbours: ArrayLike,
        out: NDArray[np.float32] | None = None,
        workspace: NDArray[np.uint8] | None = None,
    ) -> NDArray[np.float32]:
        """[N, inputs] and [N, K] to [N, outputs]. A link outside the table is read as its last row."""
        features = rows_of(features, self.inputs, np.float32, "features")
        neighbours = rows_of(neighbours, self.degree, np.int32, "neighbours")
        if len(neighbours) != len(features):
            raise FovealError(f"there are {len(features)} rows of features but {len(neighbours)} of neighbours")
        out = output(out, (len(features), self.outputs), np.float32, features, neighbours)
        size = self.workspace_bytes(len(features))
        room = output(None if workspace is None else workspace[:size], (size,), np.uint8, features, neighbours, out)
        self._network.run(out, room, features, neighbours)
        return out


class Links:
    """A neighbour table, with the tables that training derives from it made once and shared between layers."""

    def __init__(self, table: ArrayLike) -> None:
        self.table: NDArray[np.int32] = dense(table, np.int32)
        if self.table.ndim != 2:
            raise FovealError(f"neighbours must have shape [N, K], not {list(self.table.shape)}")

    def dilated(self, dilation: int) -> "Links":
        return self if dilation <= 1 else self._doubled.dilated(dilation // 2)

    @cached_property
    def _doubled(self) -> "Links":
        table = np.empty_like(self.table)
        _native.graph_dilate(table, self.table)
        return Links(table)

    @cached_property
    def _reversed(self) -> Any:
        return _native.Reversed(np.empty_like(self.table), np.empty((self.table.size, 2), np.int32), self.table)


def forward(layer: Layer, features: ArrayLike, links: Links) -> NDArray[np.float32]:
    table = links.dilated(layer.dilation).table
    return Network([layer._replace(dilation=1)], table.shape[1])(features, table)


def gradients(
    layer: Layer, features: ArrayLike, links: Links, out: ArrayLike, out_gradient: ArrayLike, of_features: bool = True
) -> tuple[NDArray[np.float32] | None, NDArray[np.float32], NDArray[np.float32]]:
    """Of the features, weights and biases, given what `forward` returned and its gradient. Not for softmax."""
    weights, biases, activation, dilation = _checked(layer, links.table.shape[1])
    links = links.dilated(dilation)
    features = rows_of(features, weights.shape[1], np.float32, "features")
    out, out_gradient = (rows_of(rows, len(biases), np.float32, "outputs") for rows in (out, out_gradient))
    if not len(features) == len(out) == len(out_gradient) == len(links.table):
        raise FovealError("features, neighbours, outputs and their gradient must have equally many rows")
    results = np.empty_like(features) if of_features else None, np.empty_like(weights), np.empty_like(biases)
    backwards = links._reversed if of_features and dilation else None
    _native.layer_gradients(
        *results, weights, activation, dilation, out_gradient, out, features, links.table, backwards
    )
    return results
