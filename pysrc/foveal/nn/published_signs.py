"""LeNet and Sermanet and LeCun's networks, as Mario Lüder's write-up on traffic signs has them."""

import msgspec
import torch
from torch import Tensor, nn

from foveal.kernels import PictureAugmentation
from foveal.nn.registry import register
from foveal.nn.stack import Layers, Stack

HIDDEN = 57
DROPOUT = 0.2  # the source's 0.5 suits its 150 passes, and leaves a run of a few underfitted


def lenet(channels: int, size: int, classes: int) -> Stack:
    return Stack(Layers(channels, size).conv(6, 5, pool=True).conv(16, 5, pool=True).dense(120).dense(84), classes)


def single_scale(channels: int, size: int, classes: int, dropout: float = DROPOUT) -> Stack:
    stages = Layers(channels, size).conv(108, 5, pool=True).conv(200, 5, pool=True)
    return Stack(stages.dropout(dropout).dense(HIDDEN).dropout(dropout), classes)


class _WithInput(nn.Module):
    """A stage's input beside its output, as the channels of one pixel."""

    def __init__(self, stage: nn.Module) -> None:
        super().__init__()
        self.stage = stage

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([grid.permute(0, 2, 3, 1).flatten(1) for grid in (x, self.stage(x))], 1)[:, :, None, None]


def multi_scale(channels: int, size: int, classes: int, dropout: float = DROPOUT) -> Stack:
    first = Layers(channels, size).conv(108, 5, pool=True)
    second = first.branch().conv(108, 5, pool=True)
    both = first.add(_WithInput(second.modules), first.features + second.features, 1)
    return Stack(both.dropout(dropout).dense(HIDDEN).dropout(dropout), classes)


_GLOBAL = {
    "size": 32,
    "features": {"local_contrast": False, "standardize": True, "colour": False},
    # Two pixels in 32.
    "augmentation": msgspec.to_builtins(PictureAugmentation(rotation=15, shift=0.0625, scale=0.0625, aspect=0.0625)),
    "learning_rate": 0.005,
    "momentum": 0.85,
    "weight_decay": 0.12,
    "label_smoothing": 0.1,
}
_LOCAL = _GLOBAL | {"features": {"local_contrast": True, "standardize": True, "colour": False}, "label_smoothing": 0.3}

register("lenet", "picture", lenet, "LeNet, 6-16-120-84", settings=_GLOBAL, views=150_000)
register("sermanet-ss", "picture", single_scale, "Sermanet's single scale, 108-200", settings=_LOCAL, views=300_000)
register("sermanet-ms", "picture", multi_scale, "Sermanet's multi-scale, 108-108", settings=_LOCAL, views=150_000)
