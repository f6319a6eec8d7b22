"""Networks that are written down as a table of layers."""

import copy
from typing import Self

from torch import Tensor, nn

from foveal.errors import FovealError
from foveal.nn.blocks import ConvBlock, dense_block


class Layers:
    """Adds one layer after another, keeping track of the shape. Each convolution and dense layer ends in a ReLU.

    They are all trained with batch normalisation, which export folds into their weights.
    """

    def __init__(self, channels: int, size: int) -> None:
        self.channels, self.side, self.size = channels, size, size
        self.modules = nn.Sequential()

    @property
    def features(self) -> int:
        return self.channels * self.side**2

    def branch(self) -> Self:
        """No layers yet, for the output of these."""
        branch = copy.copy(self)
        branch.modules = nn.Sequential()
        return branch

    def add(self, module: nn.Module, channels: int | None = None, side: int | None = None) -> Self:
        self.channels, self.side = channels or self.channels, self.side if side is None else side
        if self.side < 1:
            raise FovealError(f"a size of {self.size} is too small for this model")
        self.modules.append(module)
        return self

    def conv(self, width: int, kernel: int, *, stride: int = 1, padded: bool = False, pool: bool = False) -> Self:
        """`pool` takes the maximum of each 2×2 square."""
        block = ConvBlock(self.channels, width, kernel=kernel, stride=stride, padded=padded, pool=pool)
        return self.add(block, width, self._after(kernel, stride, int(block.conv.padding[0])) >> pool)

    def overlapping_pool(self, padding: int = 0) -> Self:
        return self.add(nn.MaxPool2d(3, 2, padding), side=self._after(3, 2, padding))

    def dense(self, width: int) -> Self:
        return self.add(dense_block(self.features, width), width, 1)

    def dropout(self, share: float) -> Self:
        return self.add(nn.Dropout(share))

    def _after(self, kernel: int, stride: int, padding: int) -> int:
        return (self.side + 2 * padding - kernel) // stride + 1


class Stack(nn.Module):
    """The layers, then a linear one that gives the logits."""

    def __init__(self, layers: Layers, classes: int) -> None:
        super().__init__()
        self.layers, self.head = layers.modules, nn.Linear(layers.features, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layers(x).flatten(1))
