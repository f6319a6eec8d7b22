"""foveal's own networks for pictures."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn

from foveal.nn.blocks import ConvBlock
from foveal.nn.registry import register

HEAD_GAIN = 0.4  # maxima are large, and would make the head learn too fast


class ConvNet(nn.Module):
    """Stages of 3×3 blocks of the given widths, with the picture halved between them.

    They are narrow, and halve the picture late: on small pictures, depth at full resolution counts for more than
    width. The head sees only each channel's maximum, which leaves it too few weights to overfit a small data set.
    """

    def __init__(self, stages: Sequence[Sequence[int]], channels: int, size: int, classes: int) -> None:
        super().__init__()
        stages, blocks = list(stages), []
        while size >> len(stages) > 4:  # so that the last stage still sees the whole of a larger picture
            stages.insert(-1, stages[-2][-1:])
        for stage, widths in enumerate(stages, 1):
            for i, width in enumerate(widths, 1):
                pool = stage < len(stages) and i == len(widths) and size >= 8
                blocks.append(ConvBlock(channels, width, pool=pool))
                channels, size = width, size >> pool
        self.blocks = nn.Sequential(*blocks)
        self.head = nn.Linear(channels, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.blocks(x).amax((2, 3)) * HEAD_GAIN)


register("tiny", "picture", partial(ConvNet, [[16, 16], [32, 32], [48, 64], [96]]), "under 150 KB in int8")
register("small", "picture", partial(ConvNet, [[16, 16], [32, 32], [64, 64], [128]]), "seven narrow convolutions")
register(
    "medium", "picture", partial(ConvNet, [[16, 16, 32], [32, 64], [64, 128]]), "seven, with more of them at full size"
)
