"""Fine-tuning a network to give its float answers in spite of int8's rounding."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from foveal.data.dataset import Split
from foveal.nn.blocks import for_inference
from foveal.progress import bar
from foveal.training.quantise import Grid, weight_steps
from foveal.training.task import AnyTask

STEPS = 300
BATCH = 64
RATE = 0.005  # of the gap between two int8 weights


def _snapped(values: Tensor, step: Tensor | float) -> Tensor:
    """Rounded, with the gradient of the unrounded."""
    return values + ((values / step).round() * step - values).detach()


def _steps(weights: Tensor) -> Tensor:
    return torch.from_numpy(weight_steps(weights.detach().numpy())).reshape(-1, *[1] * (weights.ndim - 1))


class _RoundedWeights(nn.Module):
    def forward(self, weights: Tensor) -> Tensor:
        return _snapped(weights, _steps(weights))


def _rounded_input(_layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return _snapped(inputs[0], Grid.over(*map(float, inputs[0].detach().aminmax())).step)


def layers_of(network: nn.Module) -> list[Any]:
    return [module for module in network.modules() if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Linear)]


def tuned(task: AnyTask, train: Split) -> nn.Module:
    """A copy of the task's network that has learnt to imitate it while rounded. It needs no labels."""
    teacher, student = for_inference(task.network), for_inference(task.network)
    layers, feed = layers_of(student), task.feeder(train)
    optimiser = torch.optim.Adam(
        {"params": list(layer.requires_grad_().parameters()), "lr": RATE * float(_steps(layer.weight).mean())}
        for layer in layers
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    hooks = [layer.register_forward_pre_hook(_rounded_input) for layer in layers]
    for layer in layers:
        parametrize.register_parametrization(layer, "weight", _RoundedWeights())

    rng = np.random.default_rng(0)
    with bar("fine-tuning", STEPS, unit="step") as shown:
        for step in range(STEPS):
            inputs = feed(train.rows[rng.integers(len(train), size=BATCH)], step).inputs
            functional.cross_entropy(student(*inputs), teacher(*inputs).softmax(1)).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            shown.update()

    for layer, hook in zip(layers, hooks, strict=True):
        parametrize.remove_parametrizations(layer, "weight")  # which leaves the rounded weights
        hook.remove()
    return student.requires_grad_(False)
