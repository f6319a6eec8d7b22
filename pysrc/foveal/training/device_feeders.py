"""Augmented batches made on an accelerator. The kernels draw each sample's changes, so these are the CPU's batches."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from foveal.data.dataset import Rows
from foveal.data.pixels import Pixels
from foveal.drawings import Drawings
from foveal.kernels import PictureFeatures, strokes
from foveal.nn import picture_changes, pixels, sketch_changes
from foveal.runtime.sketches import SketchInput
from foveal.training.task import Batch, DeviceFeeder

BULK_PIXELS = 1 << 22  # which take under a gigabyte to work on
COPIED_AT_ONCE = 1 << 26  # bytes

type Jitter = Callable[[int], dict[str, Any]]  # from an epoch to the kernels' arguments


def resident(arrays: Sequence[Pixels], device: torch.device) -> Tensor:
    """The arrays end to end on the device. A piece at a time, since they may be mapped and larger than memory."""
    whole = torch.empty(sum(map(len, arrays)), *arrays[0].shape[1:], dtype=torch.uint8, device=device)
    rows = COPIED_AT_ONCE // whole[0].numel() + 1
    for array, place in zip(arrays, whole.split([*map(len, arrays)]), strict=True):
        for start in range(0, len(array), rows):
            place[start : start + rows] = torch.from_numpy(array[start : start + rows].copy())
    return whole


def for_pictures(
    stores: Sequence[Pixels],
    overlays: Pixels | None,
    features: PictureFeatures,
    choose: Callable[[Rows, int], tuple[Rows, NDArray[np.int64], NDArray[Any]]],
    device: torch.device,
) -> DeviceFeeder:
    """`choose` takes rows and an epoch. It gives their places in the joined `stores`, their labels and their draws."""
    images, size = resident(stores, device), stores[0].shape[1]
    layers = None if overlays is None else resident([overlays], device)
    to_features = pixels.Features(size, features).to(device)

    def draw(rows: Rows, epoch: int) -> Sequence[Tensor]:
        places, labels, table = choose(rows, epoch)
        return torch.from_numpy(places), torch.from_numpy(labels), *picture_changes.Draws.of(table)

    def apply(places: Tensor, labels: Tensor, *columns: Tensor) -> Batch:
        draws = picture_changes.Draws(*columns)
        return Batch((picture_changes.changed(images.index_select(0, places), draws, layers, to_features),), labels)

    return DeviceFeeder(draw, apply, BULK_PIXELS // size**2)


def for_drawings(drawings: Drawings, labels: NDArray[np.int32], view: SketchInput, jitter: Jitter) -> DeviceFeeder:
    """A drawing's changed points are hardly larger than its draws would be, so those are sent, and any number fit."""

    def draw(rows: Rows, epoch: int) -> Sequence[object]:
        segments = strokes.segments(
            drawings, view.size, pen=view.pen, margin=view.margin, indices=rows, **jitter(epoch)
        )
        return torch.from_numpy(labels[rows]).long(), *sketch_changes.Pieces.of(*segments)

    def apply(target: Tensor, *pieces: Any) -> Batch:
        return Batch((sketch_changes.rasterize(sketch_changes.Pieces(*pieces), view.size),), target)

    return DeviceFeeder(draw, apply, 2 * BULK_PIXELS // view.size**2)


def for_bitmaps(
    bitmaps: Pixels, labels: NDArray[np.int32], size: int, jitter: Jitter, device: torch.device
) -> DeviceFeeder:
    kept = resident([bitmaps], device)

    def draw(rows: Rows, epoch: int) -> Sequence[Tensor]:
        draws = strokes.bitmap_draws(bitmaps.shape[1], indices=rows, **jitter(epoch))
        return torch.from_numpy(labels[rows]).long(), torch.from_numpy(rows).long(), torch.from_numpy(draws)

    def apply(target: Tensor, rows: Tensor, draws: Tensor) -> Batch:
        return Batch((sketch_changes.jitter_bitmaps(kept.index_select(0, rows), draws, size),), target)

    return DeviceFeeder(draw, apply, BULK_PIXELS // size**2)
