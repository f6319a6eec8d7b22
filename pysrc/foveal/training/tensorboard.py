"""Logging the learning curve for TensorBoard as training goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

type Log = Callable[[int, dict[str, float]], None]  # a step, and the figures at it


@contextmanager
def curve_log(folder: Path | None, first_step: int) -> Iterator[Log]:
    """Without a folder, nothing is written. Points that an earlier run logged after `first_step` are superseded."""
    if folder is None:
        yield lambda step, point: None
        return
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder), purge_step=first_step + 1) as writer:

        def log(step: int, point: dict[str, float]) -> None:
            for name, value in point.items():
                writer.add_scalar(name, value, step)
            writer.flush()

        yield log
