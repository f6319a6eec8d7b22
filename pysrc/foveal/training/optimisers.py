"""AdamW, and Muon for the hidden layers.

These are not built on torch.optim, whose first use imports the compiler: seconds, in a run that may last ten.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from foveal.errors import FovealError
from foveal.training.devices import has_bfloat16
from foveal.training.recipe import Recipe

type Tensors = list[Tensor]

NEWTON_SCHULZ_STEPS = 4
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315  # the terms of a step's polynomial
STACKED_SIDES = (256, 4096)  # the largest matrix that is worth padding others to


class Optimiser(ABC):
    """`state` holds every tensor that a checkpoint must keep."""

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.recipe = recipe
        self.parameters: dict[str, Tensor] = {
            name: tensor for name, tensor in network.named_parameters() if tensor.requires_grad
        }
        self.state: dict[str, Tensor] = {}

    @abstractmethod
    def step(self, step: int, steps: int) -> None:
        """Change the parameters in place, and drop their gradients. Steps count from 0."""

    def schedule(self, step: int, steps: int) -> float:
        """Up in a straight line over the warm-up, then down in one to zero."""
        return min((step + 1) / (self.recipe.warmup * steps + 1), (steps - step) / ((1 - self.recipe.warmup) * steps))

    def take_gradients(self) -> dict[str, Tensor]:
        gradients = {name: weight.grad for name, weight in self.parameters.items() if weight.grad is not None}
        for weight in self.parameters.values():
            weight.grad = None
        return gradients

    def slot(self, name: str, role: str) -> Tensor:
        """A tensor of state shaped like the parameter, at first zero."""
        if (key := f"{name}.{role}") not in self.state:
            self.state[key] = torch.zeros_like(self.parameters[name])
        return self.state[key]

    def restore(self, state: dict[str, Tensor]) -> None:
        for key, tensor in state.items():
            self.slot(*key.rsplit(".", 1)).copy_(tensor)


class Rates(NamedTuple):
    """What changes from step to step: floats, or for an accelerator single numbers that are already on it."""

    adam_stride: Any
    adam_keep: Any
    square_share: Any  # how much the running square has gathered
    muon_stride: Any
    muon_keep: Any


class AdamW(Optimiser):
    """Works on lists of tensors, for each of which a GPU needs only one launch."""

    betas = (0.9, 0.99)

    def step(self, step: int, steps: int) -> None:
        self.update(self.rates(step, steps))

    def rates(self, step: int, steps: int) -> Rates:
        recipe, scale = self.recipe, self.schedule(step, steps)
        adam, muon = recipe.learning_rate * scale, recipe.muon_rate * scale
        mean_share, square_share = (1 - beta ** (step + 1) for beta in self.betas)
        return Rates(
            -adam / mean_share, 1 - adam * recipe.weight_decay, square_share, -muon, 1 - muon * recipe.weight_decay
        )

    @torch.no_grad()
    def update(self, rates: Rates) -> None:
        self._adam(self.take_gradients(), rates)

    def _slots(self, names: Iterable[str], role: str) -> Tensors:
        return [self.slot(name, role) for name in names]

    def _adam(self, named: dict[str, Tensor], rates: Rates) -> None:
        if not named:
            return
        weights, gradients = [self.parameters[name] for name in named], list(named.values())
        means, squares, (first, second) = self._slots(named, "mean"), self._slots(named, "square"), self.betas
        torch._foreach_lerp_(means, gradients, 1 - first)
        torch._foreach_mul_(squares, second)
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - second)
        if matrices := [weight for weight in weights if weight.ndim > 1]:
            torch._foreach_mul_(matrices, rates.adam_keep)
        spreads = torch._foreach_div(squares, rates.square_share)
        torch._foreach_sqrt_(spreads)
        torch._foreach_add_(spreads, 1e-8)
        torch._foreach_addcdiv_(weights, torch._foreach_mul(means, rates.adam_stride), spreads)


def _multiply_add(addend: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float = 1) -> Tensor:
    return (torch.addmm if left.ndim == 2 else torch.baddbmm)(addend, left, right, beta=beta, alpha=alpha)


def _newton_schulz_step(x: Tensor) -> Tensor:
    gram = x @ x.mT
    return _multiply_add(x, _multiply_add(gram, gram, gram, beta=CUBIC, alpha=QUINTIC), x, beta=LINEAR)


def _newton_schulz_factor(gram: Tensor) -> Tensor:
    """The matrix that a step multiplies x by, from x xᵀ."""
    factor = _multiply_add(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
    factor.diagonal(0, -2, -1).add_(LINEAR)
    return factor


def orthogonalised(matrix: Tensor) -> Tensor:
    """A matrix, or each of a stack, with its singular values brought near 1 by Newton–Schulz (Jordan et al. 2024)."""
    tall = matrix.shape[-2] > matrix.shape[-1]
    x = matrix.mT if tall else matrix
    length = x.norm() if x.ndim == 2 else x.norm(dim=(1, 2), keepdim=True)
    x = (x / (length + 1e-12)).to(torch.bfloat16 if has_bfloat16(matrix.device) else torch.float32)
    if x.dtype == torch.float32 and x.shape[-1] > 2 * x.shape[-2]:
        # Each step multiplies x by a square matrix, so a wide x is touched only twice. bfloat16 is too coarse for this.
        gram = x @ x.mT
        step = product = _newton_schulz_factor(gram)
        for _ in range(NEWTON_SCHULZ_STEPS - 1):
            product = (step := _newton_schulz_factor(gram := step @ gram @ step)) @ product
        x = product @ x
    else:
        for _ in range(NEWTON_SCHULZ_STEPS):
            x = _newton_schulz_step(x)
    return x.mT if tall else x


def orthogonalised_together(matrices: Tensors) -> Tensors:
    """With the launches of one, as a stack that is padded with zeros. Those add singular values of 0, which stay 0."""
    small = {
        i: matrix
        for i, matrix in enumerate(matrices)
        if all(side <= most for side, most in zip(matrix.shape, STACKED_SIDES, strict=True))
    }
    if small:
        stack = matrices[0].new_zeros(len(small), *map(max, zip(*(m.shape for m in small.values()), strict=True)))
        for layer, matrix in zip(stack, small.values(), strict=True):
            layer[: len(matrix), : matrix.shape[1]] = matrix
        layers = zip(small.items(), orthogonalised(stack), strict=True)
        small = {i: layer[: len(matrix), : matrix.shape[1]] for (i, matrix), layer in layers}
    return [small[i] if i in small else orthogonalised(matrix) for i, matrix in enumerate(matrices)]


class Muon(AdamW):
    """Hidden weights move along their orthogonalised momentum. Biases and the head are left to AdamW."""

    @torch.no_grad()
    def update(self, rates: Rates) -> None:
        named = self.take_gradients()
        hidden = [name for name, gradient in named.items() if gradient.ndim > 1 and not name.startswith("head.")]
        if hidden:
            self._muon({name: named.pop(name) for name in hidden}, rates)
        self._adam(named, rates)

    def _muon(self, named: dict[str, Tensor], rates: Rates) -> None:
        weights, gradients = [self.parameters[name] for name in named], list(named.values())
        velocities, momentum = self._slots(named, "velocity"), self.recipe.momentum
        torch._foreach_lerp_(velocities, gradients, 1 - momentum)
        torch._foreach_mul_(weights, rates.muon_keep)
        # With the inputs' axis last, channels-last filters need no copy.
        aheads = [ahead.movedim(1, -1) for ahead in torch._foreach_lerp(gradients, velocities, momentum)]
        matrices, on_device = [ahead.flatten(1) for ahead in aheads], isinstance(rates.muon_stride, Tensor)
        directions = orthogonalised_together(matrices) if on_device else map(orthogonalised, matrices)
        for weight, ahead, matrix in zip(weights, aheads, directions, strict=True):
            direction = matrix.reshape(ahead.shape).movedim(-1, 1)
            if on_device:
                weight.addcmul_(direction, rates.muon_stride)
            else:
                weight.add_(direction, alpha=rates.muon_stride)


OPTIMISERS: dict[str, type[Optimiser]] = {"muon": Muon, "adamw": AdamW}


def optimiser_for(network: nn.Module, recipe: Recipe) -> Optimiser:
    if recipe.optimiser.lower() not in OPTIMISERS:
        raise FovealError(f"there is no optimiser {recipe.optimiser!r}; choose from {', '.join(OPTIMISERS)}")
    return OPTIMISERS[recipe.optimiser.lower()](network, recipe)
