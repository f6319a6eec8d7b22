"""AdamW, and Muon for the hidden layers.

These are not built on torch.optim, whose first use imports the compiler: seconds, in a run that may last ten.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from foveal.errors import FovealError
from foveal.training.devices import has_bfloat16
from foveal.training.recipe import Recipe


class Optimiser(ABC):
    """`state` holds every tensor that a checkpoint must keep."""

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.recipe = recipe
        self.parameters = {name: tensor for name, tensor in network.named_parameters() if tensor.requires_grad}
        self.state: dict[str, Tensor] = {}

    @abstractmethod
    def update(self, name: str, weight: Tensor, gradient: Tensor, step: int, scale: float) -> None:
        """Change one parameter in place, at `scale` times the full learning rate. Steps count from 0."""

    def schedule(self, step: int, steps: int) -> float:
        """Up in a straight line over the warm-up, then down in one to zero."""
        return min((step + 1) / (self.recipe.warmup * steps + 1), (steps - step) / ((1 - self.recipe.warmup) * steps))

    @torch.no_grad()
    def step(self, step: int, steps: int) -> None:
        scale = self.schedule(step, steps)
        for name, weight in self.parameters.items():
            if weight.grad is not None:
                self.update(name, weight, weight.grad, step, scale)
                weight.grad = None

    def slot(self, name: str, role: str) -> Tensor:
        """A tensor of state shaped like the parameter, at first zero."""
        if (key := f"{name}.{role}") not in self.state:
            self.state[key] = torch.zeros_like(self.parameters[name])
        return self.state[key]

    def restore(self, state: dict[str, Tensor]) -> None:
        for key, tensor in state.items():
            self.slot(*key.rsplit(".", 1)).copy_(tensor)


class AdamW(Optimiser):
    betas = (0.9, 0.99)

    def update(self, name: str, weight: Tensor, gradient: Tensor, step: int, scale: float) -> None:
        rate, (first, second) = self.recipe.learning_rate * scale, self.betas
        mean = self.slot(name, "mean").lerp_(gradient, 1 - first)
        square = self.slot(name, "square").mul_(second).addcmul_(gradient, gradient, value=1 - second)
        if weight.ndim > 1:
            weight.mul_(1 - rate * self.recipe.weight_decay)
        spread = (square / (1 - second ** (step + 1))).sqrt_().add_(1e-8)
        weight.addcdiv_(mean, spread, value=-rate / (1 - first ** (step + 1)))


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by Newton–Schulz iteration (Jordan et al. 2024)."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = (x / (x.norm() + 1e-12)).to(torch.bfloat16 if has_bfloat16(matrix.device) else torch.float32)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


class Muon(AdamW):
    """Hidden weights move along their orthogonalised momentum. Biases and the head are left to AdamW."""

    def update(self, name: str, weight: Tensor, gradient: Tensor, step: int, scale: float) -> None:
        if weight.ndim < 2 or name.startswith("head."):
            super().update(name, weight, gradient, step, scale)
            return
        velocity = self.slot(name, "velocity").lerp_(gradient, 1 - self.recipe.momentum)
        ahead = gradient.lerp(velocity, self.recipe.momentum).movedim(1, -1)  # no copy for channels-last filters
        direction = orthogonalised(ahead.reshape(len(weight), -1)).reshape(ahead.shape).movedim(-1, 1)
        rate = self.recipe.muon_rate * scale
        weight.mul_(1 - rate * self.recipe.weight_decay).add_(direction, alpha=-rate)


OPTIMISERS: dict[str, type[Optimiser]] = {"muon": Muon, "adamw": AdamW}


def optimiser_for(network: nn.Module, recipe: Recipe) -> Optimiser:
    if recipe.optimiser.lower() not in OPTIMISERS:
        raise FovealError(f"there is no optimiser {recipe.optimiser!r}; choose from {', '.join(OPTIMISERS)}")
    return OPTIMISERS[recipe.optimiser.lower()](network, recipe)
