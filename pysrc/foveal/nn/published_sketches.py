"""The convolutional networks of two write-ups on sketches. Each takes bitmaps [N,1,size,size] from 0 to 1."""

import torch
from torch import Tensor, nn

from foveal.nn.registry import Builder, register
from foveal.nn.stack import Layers, Stack


def sketch_a_net(size: int, classes: int) -> Stack:
    """Yu et al. 2015. A convolution that covers its whole input is a dense layer."""
    layers = Layers(1, size).conv(64, 15, stride=3).overlapping_pool().conv(128, 5).overlapping_pool()
    layers.conv(256, 3, padded=True).conv(256, 3, padded=True).conv(256, 3, padded=True).overlapping_pool()
    return Stack(layers.dense(512).dropout(0.5).dense(512).dropout(0.5), classes)


def sketch_a_net_small(size: int, classes: int) -> Stack:
    """At 28×28 the fifth convolution leaves one pixel, so the pooling after it does nothing and the rest are dense."""
    layers = Layers(1, size).add(nn.ZeroPad2d((0, 1, 0, 1)), side=size + 1).conv(32, 2).overlapping_pool(padding=1)
    layers.conv(64, 3, padded=True).overlapping_pool(padding=1).conv(128, 3).conv(128, 3).conv(128, 3)
    return Stack(layers.dense(256).dropout(0.5).dense(256).dropout(0.5).dense(256), classes)


def fashion_cnn(size: int, classes: int) -> Stack:
    layers = Layers(1, size)
    for width in (32, 64):
        layers.conv(width, 3).conv(width, 3, padded=True, pool=True).dropout(0.25)
    return Stack(layers, classes)


def doodle_cnn(size: int, classes: int) -> Stack:
    layers = Layers(1, size)
    for width in (32, 64, 128):
        layers.conv(width, 3, padded=True, pool=True)
    return Stack(layers.dense(256).dense(128), classes)


class _Inception(nn.Module):
    """Convolutions of four shapes side by side, over one normalised input."""

    KERNELS = ((1, 1), (3, 1), (1, 3), (3, 3))

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(inputs)
        self.branches = nn.ModuleList(
            nn.Conv2d(inputs, outputs // len(self.KERNELS), (height, width), padding=(height // 2, width // 2))
            for height, width in self.KERNELS
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        return nn.functional.max_pool2d(torch.cat([branch(x) for branch in self.branches], 1), 2).relu()


def inception(size: int, classes: int) -> Stack:
    layers = Layers(1, size).conv(32, 3, padded=True, pool=True)
    layers.add(_Inception(layers.channels, 128), 128, layers.side // 2)
    return Stack(layers.conv(128, 3, padded=True, pool=True).dense(256), classes)


def _register(name: str, builder: Builder, summary: str, *, size: int, pen: float, views: int) -> None:
    """The sources learn from whole drawings, and answer from one look."""
    settings = {"size": size, "pen": pen, "augmentation": {"unfinished": 0}, "both_ways": False}
    register(name, "sketch", builder, summary, settings=settings, views=views)


_register("sketch-a-net", sketch_a_net, "Yu et al.'s Sketch-a-Net", size=225, pen=5, views=15_000)
_register("sketch-a-net-small", sketch_a_net_small, "Sketch-a-Net, scaled down", size=28, pen=1.3, views=80_000)
_register("fashion-cnn", fashion_cnn, "four convolutions", size=28, pen=1.1, views=70_000)
_register("doodle-cnn", doodle_cnn, "three convolutions and three dense layers", size=32, pen=1.5, views=80_000)
_register("inception", inception, "an inception module between two convolutions", size=32, pen=1.5, views=80_000)
