"""foveal's own networks for pictures."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn

from foveal.nn.blocks import ConvBlock
from foveal.nn.registry import register


class ConvNet(nn.Module):
    """Stages of 3×3 blocks of the given widths, each halving the picture, and a linear layer over a 4×4 grid."""

    def __init__(self, stages: Sequence[Sequence[int]], channels: int, size: int, classes: int) -> None:
        super().__init__()
        stages, blocks = list(stages), []
        while size >> len(stages) > 6:
            stages.append(stages[-1][-1:])
        for widths in stages:
            for i, width in enumerate(widths):
                pool = i == len(widths) - 1 and size >= 6
                blocks.append(ConvBlock(channels, width, pool=pool))
                channels, size = width, size >> pool
        self.blocks = nn.Sequential(*blocks)
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(channels * size * size, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.dropout(self.blocks(x).permute(0, 2, 3, 1).flatten(1)))


register("small", "picture", partial(ConvNet, [[16], [32, 32], [64, 64]]))
register("medium", "picture", partial(ConvNet, [[32], [64, 64], [128, 128]]))
