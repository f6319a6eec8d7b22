"""Forward plus backward for one sample of a batch, beside the same network made of torch's own layers.

Both sides are channels-last, and use bfloat16 where the processor has it. The peer is eager or compiled.
"""

import pytest
import torch
from torch import nn

from foveal.nn.blocks import ConvBlock
from foveal.nn.registry import builder
from foveal.training.devices import has_bfloat16

# A processor that torch is held to AVX2 on still reports bfloat16, which would then be emulated.
BFLOAT16 = has_bfloat16(torch.device("cpu")) and torch.backends.cpu.get_cpu_capability() != "AVX2"
NETWORKS = {  # the kind, the builder's arguments, and a batch's shape
    "small": ("picture", (4, 32, 43), (128, 32, 32, 4)),
    "medium": ("picture", (4, 45, 7), (64, 45, 45, 4)),
    "doodle": ("sketch", (48, 338), (384, 48, 48, 1)),
    "sketch": ("sketch", (64, 40), (64, 64, 64, 1)),
}


def of_plain_layers(network):
    for parent in list(network.modules()):
        for name, block in parent.named_children():
            if isinstance(block, ConvBlock):
                pool = [nn.MaxPool2d(2)] * block.pool
                setattr(parent, name, nn.Sequential(block.conv, *pool, nn.BatchNorm2d(len(block.bias)), nn.ReLU(True)))
    return network


@pytest.mark.parametrize("contender", ["foveal", "eager torch", "compiled torch"])
@pytest.mark.parametrize("name", NETWORKS)
def test_step(race, name, contender):
    kind, arguments, shape = NETWORKS[name]
    network = builder(name, kind)(*arguments)
    network = (network if contender == "foveal" else of_plain_layers(network)).to(memory_format=torch.channels_last)
    forward = torch.compile(network, dynamic=False) if contender == "compiled torch" else network
    batch, target = torch.randn(shape).permute(0, 3, 1, 2), torch.randint(arguments[-1], shape[:1])

    def step():
        network.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=BFLOAT16):
            logits = forward(batch)
        nn.functional.cross_entropy(logits.float(), target).backward()

    race(f"a step of `{name}`, {shape[0]} of {shape[1]}×{shape[2]}", contender, step, target=2, items=len(batch))
