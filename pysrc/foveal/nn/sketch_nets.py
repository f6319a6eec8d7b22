"""foveal's own networks for sketches. Each takes bitmaps [N,1,size,size] from 0 to 1.

Thin lines on black hold little per pixel, so each opens with a strided convolution, and spends its work further on.
"""

from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn

from foveal.nn.blocks import ConvBlock, dense_block
from foveal.nn.registry import register

type Stages = Sequence[tuple[int, int]]  # each halves the bitmap, at this width, then adds this many residual blocks


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.block = ConvBlock(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.block(x)


def _trunk(width: int, stages: Stages, kernel: int, stride: int) -> nn.Sequential:
    blocks: list[nn.Module] = [ConvBlock(1, width, kernel=kernel, stride=stride)]
    for wider, depth in stages:
        blocks += [ConvBlock(width, wider, pool=True), *(_Residual(wider) for _ in range(depth))]
        width = wider
    return nn.Sequential(*blocks)


class DoodleNet(nn.Module):
    """For many drawings of each class. A dense layer over the last grid learns where each part belongs."""

    def __init__(self, stem: int, stages: Stages, hidden: int, size: int, classes: int) -> None:
        super().__init__()
        stride = size // 16
        side = size // stride >> len(stages)
        self.blocks = _trunk(stem, stages, kernel=stride + 4, stride=stride)
        self.dense = dense_block(stages[-1][0] * side * side, hidden)
        self.head = nn.Linear(hidden, classes)

    def forward(self, x: Tensor) -> Tensor:
        grid = self.blocks(x).permute(0, 2, 3, 1).flatten(1)
        return self.head(self.dense(grid[:, :, None, None]).flatten(1))


class SketchNet(nn.Module):
    """For few drawings of each class. Averaging over the last grid leaves little to overfit with."""

    def __init__(self, stem: int, stages: Stages, size: int, classes: int) -> None:
        super().__init__()
        self.blocks = _trunk(stem, stages, kernel=4, stride=2)
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(stages[-1][0], classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.dropout(self.blocks(x).mean((2, 3))))


register(
    "doodle-small", "sketch", partial(DoodleNet, 32, [(64, 1), (128, 0)], 384), "for many drawings a class, quickly"
)
register("doodle", "sketch", partial(DoodleNet, 32, [(64, 1), (160, 1)], 384), "for many drawings a class")
register("doodle-large", "sketch", partial(DoodleNet, 48, [(96, 2), (192, 1)], 512), "the same, wider and deeper")
register("sketch", "sketch", partial(SketchNet, 32, [(64, 0), (128, 0), (128, 1)]), "for few drawings a class")
