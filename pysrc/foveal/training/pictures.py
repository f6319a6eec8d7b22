"""Training on pictures."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Annotated, Any, cast

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from foveal import kernels
from foveal.data.dataset import Dataset, Rows, Split
from foveal.data.pictures import PictureFiles, Pictures, rgb_at
from foveal.data.pixels import Pixels, as_rgb
from foveal.data.sketches.store import DrawingStore
from foveal.errors import FovealError
from foveal.kernels import PictureAugmentation, PictureFeatures
from foveal.kernels.batches import picture_draws
from foveal.nn import pixels
from foveal.nn.blocks import for_inference
from foveal.nn.registry import builder
from foveal.runtime.session import Feeds
from foveal.training import clutter, device_feeders, picture_defaults
from foveal.training.classifier import EXAMPLES, ClassifierTask, Probabilities
from foveal.training.export import to_onnx
from foveal.training.recipe import ClassifierRecipe, Effort, Fraction, Settings, Strength, ranges_in
from foveal.training.task import Batch, Calibration, DeviceFeeder, Examples, ExportOptions, Feeder, Graph


class PictureRecipe(ClassifierRecipe, frozen=True, kw_only=True):
    """`mirror` maps each class that may be mirrored to the class that its mirror image belongs to.

    Over the last third of the epochs, augmentation has only its `final_strength`. `distractors` adds so many random
    scenes for each picture, on which the network learns to favour no class.
    """

    size: Annotated[int, msgspec.Meta(ge=8, le=512)] = 32
    features: PictureFeatures = PictureFeatures()
    augmentation: PictureAugmentation = picture_defaults.AUGMENTATION
    final_strength: Strength = 0.4
    mirror: dict[str | int, str | int] = msgspec.field(default_factory=dict)
    distractors: Fraction = 0.0


def _augmentation_in(epoch: int, recipe: PictureRecipe) -> PictureAugmentation:
    return ranges_in(epoch, recipe.epochs, recipe.augmentation, recipe.final_strength, kept={"colourless"})


class _FromPixels(nn.Module):
    def __init__(self, recipe: PictureRecipe) -> None:
        super().__init__()
        self.size, self.features = recipe.size, pixels.Features(recipe.size, recipe.features)

    def forward(self, image: Tensor) -> Tensor:
        return self.features(pixels.to_levels(pixels.resize(pixels.on_white(image), self.size)))


def _as_input(batch: NDArray[np.float32]) -> Tensor:
    return torch.from_numpy(batch).permute(0, 3, 1, 2)


class PictureTask(ClassifierTask[PictureRecipe]):
    kind = "picture"
    recipe_type = PictureRecipe
    inherited = ("model", "size", "features", "distractors")

    @classmethod
    def check(cls, dataset: Dataset) -> None:
        super().check(dataset)
        if (test := dataset.splits.get("test")) and isinstance(test.samples, DrawingStore):
            raise FovealError(f"the test data is strokes, so {dataset.name} must be learnt as sketches: --kind sketch")

    @classmethod
    def defaults(cls, dataset: Dataset, effort: Effort, chosen: Settings) -> Settings:
        return picture_defaults.defaults(dataset, effort, chosen)

    def build_network(self) -> nn.Module:
        recipe = self.recipe
        network = builder(recipe.model, self.kind)(recipe.features.channels, recipe.size, len(self.classes))
        return network.to(memory_format=torch.channels_last)

    def feeder(self, split: Split) -> Feeder:
        recipe, mirrored = self.recipe, self._mirrored_classes()
        images = rgb_at(cast(Pictures, split.samples), recipe.size)

        def feed(rows: Rows, epoch: int | None) -> Batch:
            rows, scenes = rows[rows >= 0], ~rows[rows < 0]
            labels = split.labels[rows].astype(np.int64)
            if epoch is None:
                batch = kernels.picture_batch(images, rows, features=recipe.features)
                return Batch((_as_input(batch),), torch.from_numpy(labels))
            augmented = partial(
                kernels.picture_batch,
                augmentation=_augmentation_in(epoch, recipe),
                features=recipe.features,
                seed=recipe.seed,
                epoch=epoch,
                overlays=self._overlays,
            )
            batch = np.empty((len(rows) + len(scenes), recipe.size, recipe.size, recipe.features.channels), np.float32)
            augmented(images, rows, mirror=(mirror := mirrored[labels] >= 0), out=batch[: len(rows)])
            if len(scenes):
                augmented(self._scenes, scenes, out=batch[len(rows) :])
            labels = np.concatenate([np.where(mirror, mirrored[labels], labels), np.full(len(scenes), -1)])
            return Batch((_as_input(batch),), torch.from_numpy(labels))

        return feed

    def graph_inputs(self, split: Split) -> Pixels | None:
        return rgb_at(split.samples, self.recipe.size) if isinstance(split.samples, PictureFiles) else None

    def device_feeder(self, split: Split, device: torch.device, room: int) -> DeviceFeeder | None:
        recipe, mirrored, overlays = self.recipe, self._mirrored_classes(), self._overlays
        if (images := rgb_at(cast(Pictures, split.samples), recipe.size)).nbytes > room:
            return None

        def choose(rows: Rows, epoch: int) -> tuple[Rows, NDArray[np.int64], NDArray[Any]]:
            is_scene, labels = rows < 0, split.labels[rows.clip(0)].astype(np.int64)
            table = picture_draws(
                recipe.size,
                indices := np.where(is_scene, ~rows, rows),
                _augmentation_in(epoch, recipe),
                seed=recipe.seed,
                epoch=epoch,
                mirror=(mirrored[labels] >= 0) & ~is_scene,
                overlays=0 if overlays is None else len(overlays),
            )
            labels = np.where(is_scene, -1, np.where(table["mirrored"], mirrored[labels], labels))
            return indices + is_scene * len(images), labels, table

        stores = [images, self._scenes] if recipe.distractors else [images]
        return device_feeders.for_pictures(stores, overlays, recipe.features, choose, device)

    def _mirrored_classes(self) -> NDArray[np.int64]:
        """The class of each one's mirror image, or -1."""
        mirrored = np.full(len(self.classes), -1)
        for name, image_name in self.recipe.mirror.items():
            mirrored[self.classes.index(name, "mirror: the data")] = self.classes.index(image_name, "mirror: the data")
        return mirrored

    @cached_property
    def _overlays(self) -> NDArray[np.uint8] | None:
        size, seed = self.recipe.size, self.recipe.seed
        return clutter.overlays(clutter.count_for(size), size, seed) if self.recipe.augmentation.overlay else None

    @cached_property
    def _scenes(self) -> NDArray[np.uint8]:
        return clutter.scenes(clutter.count_for(self.recipe.size), self.recipe.size, self.recipe.seed)

    def order(self, train: Split, epoch: int) -> Rows:
        """Row ~i, which is negative, stands for scene i. Its label is -1."""
        if not (count := round(self.recipe.distractors * len(train))):
            return super().order(train, epoch)
        rng = np.random.default_rng([self.recipe.seed, epoch])
        return rng.permutation(np.concatenate([train.rows, ~rng.integers(len(self._scenes), size=count)]))

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        loss = super().loss(output, target)
        if not self.recipe.distractors:
            return loss
        from_uniform = -output.log_softmax(1).mean(1) - math.log(len(self.classes))
        return loss + (from_uniform * (target < 0)).mean()

    def examples(self, split: Split) -> Examples:
        pictures = [cast(Pictures, split.samples).picture(row)[None] for row in split.spread(EXAMPLES).tolist()]
        return {"image": np.concatenate([as_rgb(picture, self.recipe.size) for picture in pictures])}

    def graph(self, calibration: Calibration, examples: Examples, options: ExportOptions) -> Graph:
        recipe, images = self.recipe, examples["image"]
        chosen, classes = self.kept(options)
        ending = Probabilities(calibration, chosen)
        opening = _FromPixels(recipe).to(torch.float64 if options.int8 else torch.float32)
        model = to_onnx(
            nn.Sequential(opening, for_inference(self.network), ending),
            {"image": (torch.tensor(images[:2]), {0: "N", 1: "H", 2: "W", 3: "C"})},
            ("probabilities", ["N", len(classes)]),
        )

        def checks() -> Iterator[tuple[Feeds, NDArray[Any]]]:
            opaque = np.pad(images[:2], [(0, 0), (0, 0), (0, 0), (0, 1)], constant_values=255)
            # Odd factors and repeated edges keep every resized value far from a half, which might round either way.
            inner = np.arange(recipe.size).clip(1, recipe.size - 2)
            enlarged = images[:2, inner.repeat(3)[:, None], inner.repeat(5)]
            for image in (images, images[:1], opaque, images[:2, :, :, 1:2].copy(), enlarged):
                rgb, rows = as_rgb(image, recipe.size), np.arange(len(image))
                features = _as_input(kernels.picture_batch(rgb, rows, features=recipe.features))
                yield {"image": image}, ending(self.network(features)).numpy()

        contract = {"name": "image", "type": "uint8 [N,H,W,C]: grey, RGB or RGBA, of any size", "size": recipe.size}
        return Graph(model, classes, contract, checks())
