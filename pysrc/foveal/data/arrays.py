"""Pictures or drawings, and their labels, given from Python."""

import os
from typing import Any

import numpy as np

from foveal.data.dataset import Dataset, Kind, Part, assemble
from foveal.data.pictures import PictureArray, PictureFiles, PictureList, Pictures
from foveal.data.pixels import as_batch, as_pixels, is_pixel_array
from foveal.data.sketches.store import DrawingStore
from foveal.drawings import Drawings
from foveal.errors import FovealError


def _store(images: Any) -> Pictures | DrawingStore:
    if isinstance(images, Drawings):
        return DrawingStore(images)
    if is_pixel_array(images):
        return PictureArray(as_batch(np.asarray(images)))
    if all(isinstance(image, str | os.PathLike) for image in images):
        return PictureFiles([os.fspath(image) for image in images])
    return PictureList([as_pixels(image) for image in images])


def read(images: Any, labels: Any, groups: Any = None) -> Dataset:
    """`images` is a uint8 array, Drawings, or a list of paths, PIL images or arrays. Labels are names or numbers."""
    samples, names = _store(images), np.asarray(labels)
    if names.shape not in ((len(samples),), (len(samples), 1)):
        raise FovealError(f"{len(samples):,} images need as many labels, not an array of {list(names.shape)}")
    if groups is not None and np.shape(groups) != (len(samples),):
        raise FovealError(f"{len(samples):,} images need as many groups, not an array of {list(np.shape(groups))}")
    for row, name in enumerate(names.ravel().tolist()):
        if name is None or name == "" or (isinstance(name, float) and not name.is_integer()):
            raise FovealError(f"labels[{row}] is {name!r}, which is neither a name nor a whole number")
    kind: Kind = "sketch" if isinstance(samples, DrawingStore) else "picture"
    return assemble(kind, "arrays", {"train": Part.named(samples, names.ravel().astype(str).tolist(), groups)})
