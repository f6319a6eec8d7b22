"""The interface between the one training loop and each kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from foveal.classes import Classes
from foveal.data.dataset import Dataset, Rows, Split
from foveal.data.pixels import Pixels
from foveal.runtime.session import Feeds
from foveal.training.optimisers import Optimiser, optimiser_for
from foveal.training.recipe import Effort, Recipe, Settings


class Batch(NamedTuple):
    inputs: tuple[Tensor, ...]
    target: Tensor


# Makes the batch for some rows of a split: augmented for that epoch, or plain where the epoch is None.
type Feeder = Callable[[Rows, int | None], Batch]
# A few real samples, kept in the run folder so that any later export can be checked.
type Examples = dict[str, NDArray[Any]]


class DeviceFeeder(NamedTuple):
    """A feeder's augmented batches, made on an accelerator, about `bulk` samples at a time.

    `draw` takes rows and an epoch, and leaves the device alone. `apply` takes what it gives, once the tensors among
    that are on the device.
    """

    draw: Callable[[Rows, int], Sequence[object]]
    apply: Callable[..., Batch]
    bulk: int


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    unsure_below: float = 0.5


@dataclass(frozen=True)
class ExportOptions:
    classes: Sequence[str] | None = None
    input: str | None = None  # one of the task's `other_inputs`
    int8: bool = False  # whether the graph is about to be quantised


@dataclass(frozen=True)
class Graph:
    """An exported network before its check. `checks` gives inputs, each with the trained network's own output."""

    model: onnx.ModelProto
    classes: Classes
    contract: dict[str, Any]
    checks: Iterable[tuple[Feeds, NDArray[Any]]] = field(repr=False)


class Task[R: Recipe](ABC):
    """A network with the means to feed, score and export it. A recipe and the classes are enough to rebuild one."""

    kind: ClassVar[str]
    recipe_type: ClassVar[type[Recipe]]
    other_inputs: ClassVar[tuple[str, ...]] = ()  # what an exported file can take in place of its usual input
    inherited: ClassVar[tuple[str, ...]] = ("model",)  # the settings that fine-tuning takes from its starting run
    bfloat16: ClassVar[bool] = True  # whether the network learns as well with it
    fewest_samples: ClassVar[int] = 2  # in one process's share of a batch, as batch normalisation needs
    unused: ClassVar[frozenset[str]] = frozenset()  # fields of the recipe that mean nothing to this task

    def __init__(self, recipe: R, classes: Classes) -> None:
        self.recipe, self.classes = recipe, classes
        self.network = self.build_network()

    @classmethod
    @abstractmethod
    def check(cls, dataset: Dataset) -> None:
        """Refuse data that cannot be learnt from, before any work starts."""

    @classmethod
    @abstractmethod
    def defaults(cls, dataset: Dataset, effort: Effort, chosen: Settings) -> Settings:
        """Settings that suit this data, given those that the user has `chosen` and that will override them."""

    @abstractmethod
    def build_network(self) -> nn.Module:
        """Its last layer is called `head`."""

    @abstractmethod
    def feeder(self, split: Split) -> Feeder: ...

    @abstractmethod
    def loss(self, output: Tensor, target: Tensor) -> Tensor: ...

    @abstractmethod
    def score(self, results: Iterator[tuple[Tensor, Tensor]]) -> dict[str, float]:
        """A few figures for the learning curve, from the outputs and targets of validation batches."""

    @abstractmethod
    def examples(self, split: Split) -> Examples: ...

    @abstractmethod
    def graph(self, calibration: Calibration, examples: Examples, options: ExportOptions) -> Graph: ...

    def settings(self) -> Settings:
        """The recipe, as a run's files record it."""
        return {name: value for name, value in msgspec.to_builtins(self.recipe).items() if name not in self.unused}

    def check_recipe(self, dataset: Dataset) -> None:
        """Refuse data that does not suit these settings, still before anything is written."""

    def graph_inputs(self, split: Split) -> Pixels | None:
        """The exported graph's `image` for each sample in the store, if they are picture files."""
        return None

    def previewer(self, split: Split) -> Feeder:
        """The feeder's samples as pictures, for people to look at."""
        return self.feeder(split)

    def prepare(self, train: Split) -> None:
        """Learn whatever the loss needs to know about the training data."""

    def device_feeder(self, split: Split, device: torch.device, room: int) -> DeviceFeeder | None:
        """None where there is none, or it needs more than `room` bytes. Batches then stream from `feeder`."""
        return None

    def padded(self, batch: Batch) -> Batch:
        """A batch with the same loss and gradients, in one of few shapes, since each shape needs its own recording."""
        return batch

    def calibrate(self, results: Iterator[tuple[Tensor, Tensor]]) -> Calibration:
        return Calibration()

    def optimiser(self) -> Optimiser:
        return optimiser_for(self.network, self.recipe)

    def order(self, train: Split, epoch: int) -> Rows:
        """The rows that one epoch visits; as many in every epoch."""
        return np.random.default_rng([self.recipe.seed, epoch]).permutation(train.rows)


type AnyTask = Task[Any]
