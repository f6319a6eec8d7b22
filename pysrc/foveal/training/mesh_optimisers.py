"""The optimisers and schedules that the Visual Mesh's config.yaml can name, with Keras's constants."""

import math
from abc import abstractmethod

import torch
from torch import Tensor, nn

from foveal.mesh.config import OneCycle
from foveal.training.mesh_recipe import MeshRecipe
from foveal.training.optimisers import Optimiser

FIRST, SECOND, EPSILON = 0.9, 0.999, 1e-7


class Scheduled(Optimiser):
    """The schedule gives the learning rate itself, which changes once an epoch."""

    recipe: MeshRecipe

    def __init__(self, network: nn.Module, recipe: MeshRecipe) -> None:
        super().__init__(network, recipe)
        self._first_epoch: int | None = None

    @abstractmethod
    def update(self, name: str, weight: Tensor, gradient: Tensor, step: int, scale: float) -> None:
        """Change one parameter in place."""

    @torch.no_grad()
    def step(self, step: int, steps: int) -> None:
        scale = self.schedule(step, steps)
        for name, gradient in self.take_gradients().items():
            self.update(name, self.parameters[name], gradient, step, scale)

    def schedule(self, step: int, steps: int) -> float:
        schedule, epochs = self.recipe.schedule, self.recipe.epochs
        if schedule is None:
            return self.recipe.learning_rate * super().schedule(step, steps)
        epoch = step * epochs // steps
        if self._first_epoch is None:
            self._first_epoch = epoch if isinstance(schedule, OneCycle) and schedule.hot_start else 0
        return schedule.at(epoch - self._first_epoch, epochs - self._first_epoch)


class SGD(Scheduled):
    def update(self, name: str, weight: Tensor, gradient: Tensor, step: int, scale: float) -> None:
        weight.add_(gradient, alpha=-scale)


class Adam(Scheduled):
    def trust(self, step: int) -> float | None:
        """The share of a full step to take; None for one that is not divided by the gradient's spread."""
        return 1.0

    def update(self, name: str, weight: Tensor, gradient: Tensor, step: int, scale: float) -> None:
        mean = self.slot(name, "mean").lerp_(gradient, 1 - FIRST)
        square = self.slot(name, "square").lerp_(gradient * gradient, 1 - SECOND)
        rate, trust = scale / (1 - FIRST ** (step + 1)), self.trust(step)
        if trust is None:
            weight.add_(mean, alpha=-rate)
        else:
            weight.addcdiv_(
                mean, square.sqrt().add_(EPSILON), value=-rate * trust * math.sqrt(1 - SECOND ** (step + 1))
            )


class Ranger(Adam):
    """Rectified Adam (Liu et al. 2020) inside Lookahead (Zhang et al. 2019)."""

    def trust(self, step: int) -> float | None:
        # How many gradients the running square stands for. Until there are five, it is too noisy to divide by.
        limit, decayed = 2 / (1 - SECOND) - 1, SECOND ** (step + 1)
        length = limit - 2 * (step + 1) * decayed / (1 - decayed)
        if length < 5:
            return None
        return math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))

    def update(self, name: str, weight: Tensor, gradient: Tensor, step: int, scale: float) -> None:
        slow = self.slot(name, "slow")
        if step == 0:
            slow.copy_(weight)
        super().update(name, weight, gradient, step, scale)
        if (step + 1) % self.recipe.sync_period == 0:
            weight.copy_(slow.lerp_(weight, self.recipe.slow_step_size))


MESH_OPTIMISERS: dict[str, type[Scheduled]] = {"adam": Adam, "sgd": SGD, "ranger": Ranger}
