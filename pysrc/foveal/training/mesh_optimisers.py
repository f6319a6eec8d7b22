"""The optimisers and schedules that the Visual Mesh's config.yaml can name, with Keras's constants."""

import math

from torch import Tensor, nn

from foveal.mesh.config import OneCycle
from foveal.training.mesh_recipe import MeshRecipe
from foveal.training.optimisers import Optimiser

FIRST, SECOND, EPSILON = 0.9, 0.999, 1e-7


class Scheduled(Optimiser):
    """`update` is given the learning rate itself, which changes once an epoch."""

    recipe: MeshRecipe

    def __init__(self, network: nn.Module, recipe: MeshRecipe) -> None:
        super().__init__(network, recipe)
        self._first_epoch: int | None = None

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
    def moments(self, name: str, gradient: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """The gradient's running mean and root mean square, corrected for their start at zero."""
        mean = self.slot(name, "mean").lerp_(gradient, 1 - FIRST)
        square = self.slot(name, "square").lerp_(gradient.square(), 1 - SECOND)
        return mean / (1 - FIRST ** (step + 1)), (square / (1 - SECOND ** (step + 1))).sqrt_().add_(EPSILON)

    def update(self, name: str, weight: Tensor, gradient: Tensor, step: int, scale: float) -> None:
        weight.addcdiv_(*self.moments(name, gradient, step), value=-scale)


class Ranger(Adam):
    """Rectified Adam (Liu et al. 2020) inside Lookahead (Zhang et al. 2019)."""

    def update(self, name: str, weight: Tensor, gradient: Tensor, step: int, scale: float) -> None:
        slow = self.slot(name, "slow")
        if step == 0:
            slow.copy_(weight)
        mean, spread = self.moments(name, gradient, step)
        # How many gradients the running square stands for. Until there are five, it is too noisy to divide by.
        limit, decayed = 2 / (1 - SECOND) - 1, SECOND ** (step + 1)
        length = limit - 2 * (step + 1) * decayed / (1 - decayed)
        if length >= 5:
            trust = math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
            weight.addcdiv_(mean, spread, value=-scale * trust)
        else:
            weight.add_(mean, alpha=-scale)
        if (step + 1) % self.recipe.sync_period == 0:
            weight.copy_(slow.lerp_(weight, self.recipe.slow_step_size))


MESH_OPTIMISERS: dict[str, type[Scheduled]] = {"adam": Adam, "sgd": SGD, "ranger": Ranger}
