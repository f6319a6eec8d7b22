"""Training recurrent networks, which read a drawing point by point."""

from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from foveal import kernels
from foveal.data.dataset import Dataset, Rows, Split
from foveal.data.sketches.store import DrawingStore
from foveal.drawings import Drawings
from foveal.errors import FovealError
from foveal.nn.registry import builder
from foveal.training import sketch_graphs
from foveal.training.recipe import Count, Effort, Settings
from foveal.training.sketches import SketchRecipe, SketchTask
from foveal.training.task import Batch, ExportOptions, Feeder

POOL = 4  # batches that are sorted by length together
WHOLE_SHARE = 0.99  # of the drawings, which training does not cut short
MEASURED = 10_000  # drawings, to find how long that is


class SequenceRecipe(SketchRecipe, frozen=True, kw_only=True):
    """Training reads at most `length` points of a drawing. The exported model reads them all."""

    length: Count = 200


def _drawings(split: Split) -> Drawings:
    return cast(DrawingStore, split.samples).drawings


def _lengths(split: Split, rows: Rows) -> NDArray[np.int64]:
    drawings = _drawings(split)
    starts, ends = (drawings.stroke_starts[drawings.drawing_starts[at]] for at in (rows, rows + 1))
    return ends - starts


class SequenceTask(SketchTask):
    recipe_type = SequenceRecipe
    recipe: SequenceRecipe

    @classmethod
    def defaults(cls, dataset: Dataset, effort: Effort, chosen: Settings) -> Settings:
        if not all(isinstance(split.samples, DrawingStore) for split in dataset.splits.values()):
            raise FovealError(f"{chosen['model']} reads strokes, and {dataset.name} has pictures; choose another model")
        train = dataset.splits["train"]
        lengths = _lengths(train, train.rows[:: max(len(train) // MEASURED, 1)])
        return super().defaults(dataset, effort, chosen) | {"length": int(np.quantile(lengths, WHOLE_SHARE)) + 1}

    def build_network(self) -> nn.Module:
        return builder(self.recipe.model, self.kind)(len(self.classes))

    def order(self, train: Split, epoch: int) -> Rows:
        """Whole batches, each of similar lengths, since a batch costs what its longest drawing does."""
        size, rows = min(self.recipe.batch_size, len(train)), super().order(train, epoch)
        rows = rows[: len(rows) // size * size]
        batches = rows[np.lexsort((_lengths(train, rows), np.arange(len(rows)) // (POOL * size)))].reshape(-1, size)
        return np.random.default_rng([self.recipe.seed, epoch]).permutation(batches).ravel()

    def feeder(self, split: Split) -> Feeder:
        def feed(rows: Rows, epoch: int | None) -> Batch:
            length = int(_lengths(split, rows).max().clip(1, self.recipe.length))
            points = kernels.sequences(_drawings(split), length, offsets=False, indices=rows, **self.jitter(epoch))
            return Batch((torch.from_numpy(points),), torch.from_numpy(split.labels[rows].astype(np.int64)))

        return feed

    def device_feeder(self, split: Split, device: torch.device, room: int) -> None:
        """Rows of points are small, and quicker to send than to make there."""

    def previewer(self, split: Split) -> Feeder:
        return super().feeder(split)

    @staticmethod
    def mirrored(x: Tensor) -> Tensor:
        return torch.cat([-x[..., :1], x[..., 1:]], 2)

    def graph_maker(self, options: ExportOptions) -> sketch_graphs.Maker:
        return sketch_graphs.from_sequences
