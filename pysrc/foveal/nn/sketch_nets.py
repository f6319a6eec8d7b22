"""foveal's own networks for sketches. Each takes bitmaps [N,1,size,size] from 0 to 1, of any size."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn

from foveal.nn.blocks import ConvBlock
from foveal.nn.registry import register


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.block = ConvBlock(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.block(x)


class SketchNet(nn.Module):
    """A strided stem, stages that each halve the bitmap and add `depth` residual blocks, and a pooled linear head.

    Thin lines on black hold little per pixel, so the work goes to the coarse stages, where it buys the most.
    """

    def __init__(self, stem: int, stages: Sequence[tuple[int, int]], features: int, size: int, classes: int) -> None:
        super().__init__()
        blocks: list[nn.Module] = [ConvBlock(1, stem, kernel=4, stride=2)]
        for before, (width, depth) in zip([stem, *(width for width, _ in stages)], stages, strict=False):
            blocks += [ConvBlock(before, width, pool=True), *(_Residual(width) for _ in range(depth))]
        self.blocks = nn.Sequential(*blocks, ConvBlock(stages[-1][0], features, kernel=1))
        self.head = nn.Linear(features, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.blocks(x).mean((2, 3)))


register("doodle", "sketch", partial(SketchNet, 32, [(64, 1), (128, 1)], 256))
