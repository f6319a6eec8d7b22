"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing

import torch
from torch import Tensor

from foveal.data.dataset import Dataset, Rows, Split
from foveal.errors import FovealError
from foveal.progress import bar, say
from foveal.training import devices, processes
from foveal.training.checkpoint import Checkpoint
from foveal.training.feeding import Order, batches, moved
from foveal.training.replay import own_stream
from foveal.training.steps import Stepper, forward
from foveal.training.task import AnyTask, Feeder
from foveal.training.tensorboard import Log

SAVE_EVERY = 20.0  # seconds
CURVE_POINTS = 10  # validations in a run
SCORED_AT_ONCE = 8  # batches, on an accelerator, where each look at a score is a wait


def fit(
    task: AnyTask, dataset: Dataset, checkpoint: Checkpoint, device: torch.device, save: Callable[[], None], log: Log
) -> None:
    """Train from wherever `checkpoint` stands to the end of the recipe, calling `save` each time it is updated.

    Batches depend only on the seed and the step, and all other state is in the checkpoint. So on the CPU a resumed
    run ends with the same weights as an unbroken one.
    """
    devices.keep_freed_memory()
    try:
        with own_stream(device):
            _fit(task, dataset, checkpoint, device, save, log)
    except torch.OutOfMemoryError:
        raise FovealError(f"{device} is out of memory; use a smaller batch_size or size, or --device cpu") from None


def _fit(
    task: AnyTask, dataset: Dataset, checkpoint: Checkpoint, device: torch.device, save: Callable[[], None], log: Log
) -> None:
    recipe, progress = task.recipe, checkpoint.progress
    train, validation = dataset.splits["train"], dataset.splits.get("validation")
    per_epoch = _steps_per_epoch(task, train)
    steps = per_epoch * recipe.epochs
    coming = batches(task, train, _orders(task, train, range(progress.step, steps), per_epoch), device)
    feed_validation = validation and task.feeder(validation)
    network = task.network.to(device).train()
    task.prepare(train)
    stepper = Stepper(task, device, steps)
    optimiser, losses = stepper.optimiser, stepper.losses
    optimiser.restore(checkpoint.optimiser)
    if checkpoint.loop:
        torch.set_rng_state(checkpoint.loop["random"])
        losses.copy_(checkpoint.loop["losses"])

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
    with closing(coming), bar("training", steps, initial=progress.step, unit="step") as shown:
        for step in range(progress.step, steps):
            asked = time.monotonic()
            batch = next(coming)
            progress.waiting += time.monotonic() - asked
            stepper(batch, step)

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


def _steps_per_epoch(task: AnyTask, train: Split) -> int:
    samples, sharing, size = len(task.order(train, 0)), processes.count(), task.recipe.batch_size
    if size < task.fewest_samples:
        raise FovealError(f"batch_size must be {task.fewest_samples} or more, for batch normalisation")
    steps = max(min(round(samples / size), samples // task.fewest_samples), 1)
    if sharing > 1 and samples // steps < (needed := sharing * task.fewest_samples):
        raise FovealError(f"{sharing} processes need batches of {needed} or more; raise batch_size, or start fewer")
    return steps


def _orders(task: AnyTask, train: Split, steps: range, per_epoch: int) -> Iterator[Order]:
    """Batches are cut evenly, since a last one of a few samples would upset batch normalisation."""
    for step in steps:
        epoch, i = divmod(step, per_epoch)
        if i == 0 or step == steps.start:
            rows = task.order(train, epoch)
        yield Order(processes.share(rows[len(rows) * i // per_epoch : len(rows) * (i + 1) // per_epoch]), epoch)


def _outputs(task: AnyTask, feed: Feeder, rows: Rows, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
    """The network's output and the target, for each plain batch of the rows. Every process gets them all."""
    size = task.recipe.batch_size * (SCORED_AT_ONCE if devices.is_accelerator(device) else 1)
    processes.follow_first(task.network)
    task.network.eval()
    try:
        for start in range(0, len(rows), size):
            own = processes.share(rows[start : start + size])
            # A process with no share of a short batch still needs the shape of its empty answer.
            inputs, target = moved(feed(own if len(own) else rows[:1], None), device)
            with torch.no_grad():
                output, kept = forward(task, task.network, inputs, device), slice(None if len(own) else 0)
            yield processes.gathered(output[kept]), processes.gathered(target[kept])
    finally:
        task.network.train()


def _describe(point: dict[str, float], epochs: int) -> str:
    figures = [f"{name.replace('_', ' ')} {value:.4f}" for name, value in point.items() if name != "epoch"]
    return "  ".join([f"epoch {point['epoch']:{len(str(epochs)) + 2}.1f}/{epochs}", *figures])
