"""Recurrent networks for sketches. Each takes rows [N,T,3], as `kernels.sequences` gives them without offsets."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from foveal.nn.registry import register
from foveal.nn.sketch_inputs import fitted

# These give places and steps a deviation of about 1 in Quick, Draw!'s drawings.
PLACE_GAIN = 4
STEP_GAIN = 6

INPUT_GAIN = 2  # of an LSTM's first weights
CONVOLUTIONS = ((48, 5), (64, 5), (96, 3))


def sequences(points: Tensor) -> Tensor:
    """`kernels.sequences` without offsets, on marked points in any coordinates. Padding moves to the end."""
    is_padding = points[..., 2] < -0.5
    turns = torch.ones_like(points[..., 2]).cumsum(1)
    order = torch.where(is_padding, turns + turns[:, -1:], turns).argsort(1)
    points = points.gather(1, order[..., None].expand(-1, -1, 3))
    marks = points[..., 2:]
    return torch.cat([torch.where(marks > -0.5, fitted(points, 1), 0), marks], 2)


@torch.no_grad()
def _lstm(inputs: int, width: int, memory: int) -> nn.LSTM:
    """Each cell starts as a running mean over up to `memory` points (Tallec and Ollivier 2018).

    From torch's own start, so little of a drawing reaches the last state that a short run barely gets going.
    """
    lstm = nn.LSTM(inputs, width, batch_first=True)
    lstm.get_parameter("weight_ih_l0").normal_(0, INPUT_GAIN / inputs**0.5)
    admit, keep, _, _ = lstm.get_parameter("bias_hh_l0").chunk(4)
    admit.copy_(-keep.uniform_(1, memory).log_())
    return lstm


class Recurrent(nn.Module):
    """1-D convolutions, each a width and a kernel, then LSTMs of 128 and 512 and a dense layer of 128.

    Padding changes nothing: convolutions see it as the zeros beyond a drawing's end, and the answer is read from the
    last real point.
    """

    def __init__(self, convolutions: Sequence[tuple[int, int]], classes: int) -> None:
        super().__init__()
        self.convolutions, inputs = nn.ModuleList(), 5
        for width, kernel in convolutions:
            self.convolutions.append(nn.Conv1d(inputs, width, kernel, padding=kernel // 2))
            inputs = width
        self.first, self.second = _lstm(inputs, 128, memory=8), _lstm(128, 512, memory=40)
        self.dense, self.head = nn.Linear(512, 128), nn.Linear(128, classes)
        for layer in (*self.convolutions, self.dense):
            nn.init.kaiming_normal_(layer.get_parameter("weight"))

    def forward(self, rows: Tensor) -> Tensor:
        places, marks = rows[..., :2], rows[..., 2:]
        real = marks > -0.5
        steps = places - torch.cat([places[:, :1], places[:, :-1]], 1)
        x = torch.cat([places * PLACE_GAIN, steps * STEP_GAIN, 2 - 2 * marks], 2)
        for convolution in self.convolutions:
            x = convolution((x * real).transpose(1, 2)).relu().transpose(1, 2)
        states = self.second(self.first(x)[0])[0]
        last = (real.sum(1, keepdim=True) - 1).clamp(min=0).expand(-1, -1, self.second.hidden_size)
        return self.head(self.dense(states.gather(1, last).flatten(1)).relu())


_SETTINGS = {
    "muon_rate": 0.1,
    "learning_rate": 0.005,
    "weight_decay": 0.02,
    "augmentation": {"unfinished": 0, "mirror": 0},  # a mirrored stroke runs in a direction that people seldom draw in
    "both_ways": False,
}
_register = partial(register, settings=_SETTINGS, task="strokes")
_register("lstm", "sketch", partial(Recurrent, []), "LSTMs of 128 and 512", views=60_000)
_register("conv-lstm", "sketch", partial(Recurrent, CONVOLUTIONS), "1-D convolutions, then lstm's layers", views=30_000)
