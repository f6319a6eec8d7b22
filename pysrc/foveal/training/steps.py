"""One step of training: forward, loss, backward and update. Nothing in it makes the host wait for the device."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from foveal.training import devices, processes
from foveal.training.optimisers import AdamW, Rates
from foveal.training.replay import Replayed, can_replay, is_built_in, is_recurrent
from foveal.training.task import AnyTask, Batch

RATES_AT_ONCE = 1024  # steps' worth that go to the device together


def forward(task: AnyTask, network: nn.Module, inputs: Sequence[Tensor], device: torch.device) -> Tensor:
    # Autocast runs cuDNN's recurrent layers in float16, whose gradients would vanish unless the loss were scaled.
    if not (task.bfloat16 and devices.has_bfloat16(device)) or (device.type == "cuda" and is_recurrent(network)):
        return network(*inputs).float()
    with torch.autocast(device.type, torch.bfloat16, cache_enabled=False):  # a recording cannot use the cache
        return network(*inputs).float()


class Stepper:
    """Takes any one of `steps` steps, with a batch and a network that are already on the device."""

    def __init__(self, task: AnyTask, device: torch.device, steps: int) -> None:
        self.task, self.device, self.steps = task, device, steps
        self.optimiser = task.optimiser()
        self.losses = torch.zeros(2, device=device)  # their sum and their count, until someone clears them
        self.processes = processes.count()
        self.network = task.network
        if self.processes > 1:
            self.network = processes.averaging(task.network, device, uses_every_weight=is_built_in(task.network))
        self.rates: dict[int, Tensor] = {}
        self.take: Callable[..., None] | None = None
        if devices.is_accelerator(device) and isinstance(self.optimiser, AdamW):
            replayable = self.processes == 1 and can_replay(task.network)
            self.take = Replayed(self._take_at_rates) if replayable else self._take_at_rates

    def __call__(self, batch: Batch, step: int) -> None:
        if self.processes > 1:
            processes.seed_step(self.task.recipe.seed, step, self.device)
        if self.take:
            self.take(self._rates_at(step), batch.target, *batch.inputs)
        else:
            self._find_gradients(batch)
            self.optimiser.step(step, self.steps)

    def _find_gradients(self, batch: Batch) -> None:
        output = forward(self.task, self.network, batch.inputs, self.device)
        if self.processes == 1:
            (loss := self.task.loss(output, batch.target)).backward()
        else:
            # Each process takes the loss of the whole batch, so that classes are counted across them all. Their
            # gradients are then parts of one sum, which the averaging would otherwise shrink.
            loss = self.task.loss(processes.gathered(output), processes.gathered(batch.target))
            (loss * self.processes).backward()
        self.losses[0].add_(loss.detach())
        self.losses[1].add_(1)

    def _take_at_rates(self, rates: Tensor, target: Tensor, *inputs: Tensor) -> None:
        """All that differs from one step to the next is in these tensors."""
        assert isinstance(self.optimiser, AdamW)
        self._find_gradients(Batch(inputs, target))
        self.optimiser.update(Rates(*rates.unbind()))

    def _rates_at(self, step: int) -> Tensor:
        assert isinstance(self.optimiser, AdamW)
        if step not in self.rates:
            coming = range(step, min(step + RATES_AT_ONCE, self.steps))
            table = torch.tensor([self.optimiser.rates(later, self.steps) for later in coming])
            self.rates = dict(zip(coming, devices.upload(table, self.device), strict=True))
        return self.rates[step]
