"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from foveal.data.dataset import Dataset, Rows
from foveal.errors import FovealError
from foveal.progress import bar, say
from foveal.training.checkpoint import Checkpoint
from foveal.training.devices import has_bfloat16, keep_freed_memory
from foveal.training.task import AnyTask, Feeder
from foveal.training.tensorboard import Log

SAVE_EVERY = 20.0  # seconds
CURVE_POINTS = 10  # validations in a run


def fit(
    task: AnyTask, dataset: Dataset, checkpoint: Checkpoint, device: torch.device, save: Callable[[], None], log: Log
) -> None:
    """Train from wherever `checkpoint` stands to the end of the recipe, calling `save` each time it is updated.

    Batches depend only on the seed and the step, and all other state is in the checkpoint. So on the CPU a resumed
    run ends with the same weights as an unbroken one.
    """
    keep_freed_memory()
    recipe, progress = task.recipe, checkpoint.progress
    train, validation = dataset.splits["train"], dataset.splits.get("validation")
    feed, feed_validation = task.feeder(train), validation and task.feeder(validation)
    network = task.network.to(device).train()
    task.prepare(train)
    optimiser = task.optimiser()
    optimiser.restore(checkpoint.optimiser)
    if checkpoint.loop:
        torch.set_rng_state(checkpoint.loop["random"])
    # The sum of the losses since the last validation, and their count. On the device, so that no step waits for it.
    losses = checkpoint.loop.get("losses", torch.zeros(2)).to(device)

    order = task.order(train, 0)
    per_epoch = max(round(len(order) / recipe.batch_size), 1)
    steps = per_epoch * recipe.epochs
    validate_at = {math.ceil(steps * point / CURVE_POINTS) for point in range(1, CURVE_POINTS + 1)}
    saved = time.monotonic()

    def stop_if_diverged() -> None:
        if not (losses.isfinite().all() and all(tensor.isfinite().all() for tensor in network.state_dict().values())):
            raise FovealError(f"training diverged by step {progress.step:,}; lower learning_rate and muon_rate")

    def keep() -> None:
        nonlocal saved
        stop_if_diverged()
        progress.seconds += time.monotonic() - saved
        checkpoint.network, checkpoint.optimiser = network.state_dict(), {} if progress.finished else optimiser.state
        checkpoint.loop = {} if progress.finished else {"random": torch.get_rng_state(), "losses": losses}
        save()
        saved = time.monotonic()

    keep()
    with bar("training", steps, initial=progress.step, unit="step") as shown:
        for step in range(first_step := progress.step, steps):
            epoch, i = divmod(step, per_epoch)
            if epoch and (i == 0 or step == first_step):
                order = task.order(train, epoch)
            asked = time.monotonic()
            # Batches are cut evenly, since a last one of a few samples would upset batch normalisation.
            inputs, target = feed(order[len(order) * i // per_epoch : len(order) * (i + 1) // per_epoch], epoch)
            progress.waiting += time.monotonic() - asked
            loss = task.loss(_forward(task, inputs, device), target.to(device, non_blocking=True))
            loss.backward()
            optimiser.step(step, steps)

            losses[0] += loss.detach()
            losses[1] += 1
            progress.step = step + 1
            shown.update()
            if progress.step in validate_at:
                stop_if_diverged()
                point = {"epoch": progress.step / per_epoch, "loss": (losses[0] / losses[1]).item()}
                losses.zero_()
                if validation and feed_validation:
                    scores = task.score(_outputs(task, feed_validation, validation.rows, device))
                    point |= {f"validation_{name}": value for name, value in scores.items()}
                progress.history.append(point)
                log(progress.step, point)
                say(_describe(point, recipe.epochs))
            if time.monotonic() - saved > SAVE_EVERY:
                keep()

    if validation and feed_validation:
        progress.calibration = task.calibrate(_outputs(task, feed_validation, validation.rows, device))
    progress.finished = True
    keep()


def _forward(task: AnyTask, inputs: tuple[Tensor, ...], device: torch.device) -> Tensor:
    with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
        return task.network(*(tensor.to(device, non_blocking=True) for tensor in inputs)).float()


def _outputs(task: AnyTask, feed: Feeder, rows: Rows, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
    """The network's output and the target, for each plain batch of the rows."""
    task.network.eval()
    try:
        for start in range(0, len(rows), task.recipe.batch_size):
            inputs, target = feed(rows[start : start + task.recipe.batch_size], None)
            with torch.no_grad():
                output = _forward(task, inputs, device)
            yield output, target.to(device)
    finally:
        task.network.train()


def _describe(point: dict[str, float], epochs: int) -> str:
    figures = [f"{name.replace('_', ' ')} {value:.4f}" for name, value in point.items() if name != "epoch"]
    return "  ".join([f"epoch {point['epoch']:{len(str(epochs)) + 2}.1f}/{epochs}", *figures])
