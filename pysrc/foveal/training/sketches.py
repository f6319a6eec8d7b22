"""Training on sketches, whether they are strokes or pictures. The network sees the same bitmap of either."""

from collections.abc import Callable
from typing import Annotated, Any, cast

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from foveal import kernels
from foveal.data.dataset import Dataset, Rows, Samples, Split
from foveal.data.pictures import PictureArray, PictureFiles, Pictures
from foveal.data.pixels import Pixels
from foveal.data.sketches.store import DrawingStore
from foveal.kernels import StrokeJitter
from foveal.nn.blocks import for_inference
from foveal.nn.registry import builder
from foveal.runtime.sketches import SketchInput
from foveal.training import device_feeders, sketch_defaults, sketch_graphs
from foveal.training.classifier import EXAMPLES, ClassifierTask, Probabilities
from foveal.training.recipe import ClassifierRecipe, Effort, Settings, Strength, ranges_in
from foveal.training.task import Batch, Calibration, DeviceFeeder, Examples, ExportOptions, Feeder, Graph

ZOOM = 2  # pictures are framed this much larger than the network's bitmap, so that jitter does not blur them
FRAMED_IN_MEMORY = 1 << 29  # bytes; an array that would need more is framed a batch at a time


class SketchRecipe(ClassifierRecipe, frozen=True, kw_only=True):
    """`pen` and `margin` are in pixels of the network's bitmap. With `both_ways`, the exported model also looks at
    each drawing's mirror image, which takes twice as long. Over the last third of the epochs, the changes to a
    drawing's shape have only their `final_strength`.
    """

    size: Annotated[int, msgspec.Meta(ge=16, le=512)] = 32
    pen: Annotated[float, msgspec.Meta(ge=1, le=64)] = 1.5
    margin: Annotated[float, msgspec.Meta(ge=0, le=128)] = 1.0
    augmentation: StrokeJitter = StrokeJitter()
    final_strength: Strength = 1.0
    both_ways: bool = False


def _framed(pictures: Pixels, view: SketchInput) -> Pixels:
    return (view.frame_ink(pictures, ZOOM) * 255 + 0.5).astype(np.uint8)


def _all_framed(pictures: Pictures, view: SketchInput) -> Pixels | None:
    if isinstance(pictures, PictureArray) and len(pictures) * (ZOOM * view.size) ** 2 > FRAMED_IN_MEMORY:
        return None
    return pictures.prepared(f"ink {view} {ZOOM}", lambda some: _framed(some, view))


def bitmaps_of(samples: Samples, view: SketchInput) -> Callable[..., NDArray[np.uint8]]:
    """A function from `indices`, and perhaps `jitter`, `seed` and `epoch`, to the network's bitmaps."""
    if isinstance(samples, DrawingStore):
        return lambda **batch: view.rasterize(samples.drawings, **batch)
    if (bitmaps := _all_framed(cast(Pictures, samples), view)) is not None:
        return lambda **batch: kernels.jitter_bitmaps(bitmaps, view.size, **batch)

    def afresh(indices: Rows, seed: int = 0, **batch: Any) -> NDArray[np.uint8]:
        # Rows are renumbered from 0 here, so the first of them tells one batch's jitter from the next one's.
        return kernels.jitter_bitmaps(
            _framed(samples.take(indices), view), view.size, seed=seed + (int(indices[0]) << 32), **batch
        )

    return afresh


class _BothWays(nn.Module):
    def __init__(self, network: nn.Module, mirrored: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.network, self.mirrored = network, mirrored

    def forward(self, x: Tensor) -> Tensor:
        return (self.network(x) + self.network(self.mirrored(x))) / 2


class SketchTask(ClassifierTask[SketchRecipe]):
    kind = "sketch"
    recipe_type = SketchRecipe
    other_inputs = ("strokes",)
    inherited = ("model", "size", "pen", "margin")

    @classmethod
    def defaults(cls, dataset: Dataset, effort: Effort, chosen: Settings) -> Settings:
        return sketch_defaults.defaults(dataset, effort, chosen)

    @property
    def view(self) -> SketchInput:
        return SketchInput(self.recipe.size, self.recipe.pen, self.recipe.margin)

    def build_network(self) -> nn.Module:
        network = builder(self.recipe.model, self.kind)(self.recipe.size, len(self.classes))
        return network.to(memory_format=torch.channels_last)

    def jitter(self, epoch: int | None) -> dict[str, Any]:
        """The kernels' arguments for a batch of that epoch."""
        if epoch is None:
            return {}
        recipe = self.recipe
        ranges = ranges_in(epoch, recipe.epochs, recipe.augmentation, recipe.final_strength, kept={"mirror", "pen"})
        return {"jitter": ranges, "seed": recipe.seed, "epoch": epoch}

    def feeder(self, split: Split) -> Feeder:
        draw = bitmaps_of(split.samples, self.view)

        def feed(rows: Rows, epoch: int | None) -> Batch:
            bitmaps = torch.from_numpy(draw(indices=rows, **self.jitter(epoch))[..., None] * np.float32(1 / 255))
            return Batch((bitmaps.permute(0, 3, 1, 2),), torch.from_numpy(split.labels[rows].astype(np.int64)))

        return feed

    def graph_inputs(self, split: Split) -> Pixels | None:
        if not isinstance(split.samples, PictureFiles):
            return None
        return split.samples.prepared(f"fed {self.view}", lambda some: self.view.feeds(some)["image"])

    def examples(self, split: Split) -> Examples:
        rows = split.spread(EXAMPLES)
        if isinstance(split.samples, DrawingStore):
            return {"points": kernels.sequences(split.samples.take(rows), offsets=False)}
        return {"image": bitmaps_of(split.samples, self.view)(indices=rows)[..., None]}

    def device_feeder(self, split: Split, device: torch.device, room: int) -> DeviceFeeder | None:
        if isinstance(split.samples, DrawingStore):
            return device_feeders.for_drawings(split.samples.drawings, split.labels, self.view, self.jitter)
        bitmaps = _all_framed(cast(Pictures, split.samples), self.view)
        if bitmaps is None or bitmaps.nbytes > room:
            return None
        return device_feeders.for_bitmaps(bitmaps, split.labels, self.recipe.size, self.jitter, device)

    def graph(self, calibration: Calibration, examples: Examples, options: ExportOptions) -> Graph:
        chosen, classes = self.kept(options)

        def answering(network: nn.Module) -> nn.Module:
            return nn.Sequential(
                _BothWays(network, self.mirrored) if self.recipe.both_ways else network,
                Probabilities(calibration, chosen),
            )

        make = self.graph_maker(options)
        return make(answering(for_inference(self.network)), answering(self.network), self.view, classes, examples)

    def graph_maker(self, options: ExportOptions) -> sketch_graphs.Maker:
        return sketch_graphs.from_points if options.input == "strokes" else sketch_graphs.from_image

    @staticmethod
    def mirrored(x: Tensor) -> Tensor:
        return x.flip(3)
