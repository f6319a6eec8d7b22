"""The second way to fit: all at once and on the CPU, as scikit-learn does, in place of the loop's steps."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from torch import nn

from foveal.data.dataset import Dataset
from foveal.training.checkpoint import Checkpoint
from foveal.training.task import Calibration


class Solution(NamedTuple):
    """`search` has the settings that were tried, each with its validation scores, best first."""

    calibration: Calibration
    search: list[dict[str, float]]


class Solvable(ABC):
    """A task that fills in its own network's weights. It is saved, exported and scored like any other."""

    network: nn.Module

    @abstractmethod
    def solve(self, dataset: Dataset) -> Solution: ...


def solve(task: Solvable, dataset: Dataset, checkpoint: Checkpoint, save: Callable[[], None]) -> None:
    """There is no half-way state, so a resumed run starts again."""
    progress, start = checkpoint.progress, time.monotonic()
    checkpoint.network = task.network.state_dict()
    save()  # marks the folder as this run's, and shows that it can be written before the work is done
    progress.calibration, progress.search = task.solve(dataset)
    progress.step, progress.seconds, progress.finished = 1, time.monotonic() - start, True
    checkpoint.network = task.network.state_dict()
    save()
