"""Getting each step's batch to the device before it is needed."""

from collections.abc import Generator, Iterable, Iterator
from itertools import chain, groupby, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from foveal.data.dataset import Rows, Split
from foveal.data.parallel import ahead
from foveal.progress import warn
from foveal.training import devices
from foveal.training.task import AnyTask, Batch, DeviceFeeder, Feeder

TOLERANCE = 0.02  # of the mean difference from the kernels' batch, as a share of its mean magnitude


class Order(NamedTuple):
    """The samples of one step."""

    rows: Rows
    epoch: int


def batches(task: AnyTask, train: Split, orders: Iterator[Order], device: torch.device) -> Generator[Batch]:
    """Whatever may fail, or take long, is done before the first batch is asked for."""
    feed = task.feeder(train)
    if not devices.is_accelerator(device):
        return (feed(*order) for order in orders)
    room = devices.room_for_data(device)
    if room and (feeder := task.device_feeder(train, device, room)) and (first := next(orders, None)):
        orders = chain([first], orders)
        if agrees(feeder, feed, first, device):
            return _made_in_bulk(feeder, orders, device)
        warn(f"Batches made on {device} differ from the CPU's, so the CPU will make them. Please report this.")
    return (moved(batch, device) for batch in ahead(lambda order: task.padded(feed(*order)), orders))


def moved(batch: Batch, device: torch.device) -> Batch:
    target, *inputs = (devices.upload(tensor, device) for tensor in (batch.target, *batch.inputs))
    return Batch(tuple(inputs), target)


def agrees(feeder: DeviceFeeder, feed: Feeder, order: Order, device: torch.device) -> bool:
    """Wrong augmentation would show only as a somewhat worse model, so each run holds the device to the kernels."""
    order = Order(-np.sort(-order.rows), order.epoch)  # a feeder may move negative rows to the end
    made, expected = next(_made_in_bulk(feeder, [order], device)), feed(*order)
    return torch.equal(made.target.cpu(), expected.target) and all(
        ours.shape == theirs.shape and (ours.cpu() - theirs).abs().mean() <= TOLERANCE * theirs.abs().mean()
        for ours, theirs in zip(made.inputs, expected.inputs, strict=True)
    )


def _made_in_bulk(feeder: DeviceFeeder, orders: Iterable[Order], device: torch.device) -> Generator[Batch]:
    """Making many steps' batches takes no more launches than making one."""

    def groups() -> Iterator[list[Order]]:
        for _, epoch in groupby(orders, lambda order: order.epoch):
            for first in epoch:
                yield [first, *islice(epoch, max(feeder.bulk // len(first.rows) - 1, 0))]  # noqa: B031

    def draw(group: list[Order]) -> tuple[list[int], Iterable[object]]:
        rows = [order.rows for order in group]
        return [*map(len, rows)], feeder.draw(np.concatenate(rows), group[0].epoch)

    # The thread that runs ahead must leave the device alone, or it would spoil a recording.
    for sizes, draws in ahead(draw, groups()):
        inputs, targets = feeder.apply(*(devices.upload(x, device) if isinstance(x, Tensor) else x for x in draws))
        for target, *parts in zip(*(tensor.split(sizes) for tensor in (targets, *inputs)), strict=True):
            yield Batch(tuple(parts), target)
