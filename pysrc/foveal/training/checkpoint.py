"""A run's weights and progress: one safetensors file, which holds only tensors and JSON."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from foveal.classes import Classes
from foveal.data.splits import Seen
from foveal.errors import FovealError
from foveal.runtime.metadata import check_version
from foveal.saving import CHECKPOINT_FILE, RUN_VERSION, write_atomically
from foveal.training.task import Calibration

type Tensors = dict[str, Tensor]


class Progress(msgspec.Struct, kw_only=True):
    """`data` is a digest of the training labels and `samples` a checksum, by which resuming notices other data."""

    format_version: int = RUN_VERSION
    kind: str
    classes: Classes
    recipe: dict[str, Any]
    data: str
    samples: int | None = None
    source: str | None = None  # where the data was, as a file: URI, since a path need not be UTF-8
    start: str | None = None  # the model that this one was fine-tuned from: a shipped name or an absolute path
    step: int = 0
    seconds: float = 0.0
    waiting: float = 0.0  # how many of those seconds went on making batches
    history: list[dict[str, float]] = []
    search: list[dict[str, float]] = []  # a solver's trials, where the loop has a history
    calibration: Calibration = Calibration()
    finished: bool = False


class Checkpoint(msgspec.Struct):
    progress: Progress
    network: Tensors = {}
    optimiser: Tensors = {}
    examples: Tensors = {}
    loop: Tensors = {}
    digests: Tensors = {}

    @property
    def seen(self) -> Seen:
        return Seen(*(self.digests[name].numpy().view(np.uint64) for name in Seen._fields if name in self.digests))

    def remember(self, seen: Seen) -> None:
        self.digests = {name: torch.tensor(digests.view(np.int64)) for name, digests in seen._asdict().items()}

    def save(self, folder: Path) -> None:
        tensors = {
            f"{section}/{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for section in self.__struct_fields__[1:]
            for name, tensor in getattr(self, section).items()
        }
        metadata = {"foveal": msgspec.json.encode(self.progress).decode()}
        write_atomically(folder / CHECKPOINT_FILE, safetensors.torch.save(tensors, metadata))

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint":
        path = folder / CHECKPOINT_FILE
        if not folder.exists():
            raise FovealError(f"{folder} does not exist")
        if not path.is_file():
            raise FovealError(f"{folder} has no trainable weights: those are in a run folder's {CHECKPOINT_FILE}")
        try:
            with safetensors.safe_open(path, "pt") as file:
                fields = msgspec.json.decode((file.metadata() or {}).get("foveal", "{}"), type=dict[str, Any])
                check_version(fields.get("format_version"), RUN_VERSION, path)
                checkpoint = cls(msgspec.convert(fields, Progress))
                for key in file.keys():  # noqa: SIM118
                    section, _, name = key.partition("/")
                    if section in cls.__struct_fields__[1:]:
                        getattr(checkpoint, section)[name] = file.get_tensor(key)
        except (safetensors.SafetensorError, msgspec.MsgspecError, RecursionError) as error:
            raise FovealError(f"{path} is damaged: {error}") from None
        return checkpoint
