"""Pictures and labels given from Python."""

import os
from typing import Any

import numpy as np

from foveal.data.dataset import Dataset, Part, assemble
from foveal.data.pictures import PictureArray, PictureFiles, PictureList, Pictures
from foveal.data.pixels import as_batch, as_pixels, is_pixel_array
from foveal.errors import FovealError


def _store(images: Any) -> Pictures:
    if is_pixel_array(images):
        return PictureArray(as_batch(np.asarray(images)))
    if all(isinstance(image, str | os.PathLike) for image in images):
        return PictureFiles([os.fspath(image) for image in images])
    return PictureList([as_pixels(image) for image in images])


def read(images: Any, labels: Any, groups: Any = None) -> Dataset:
    """`images` is a uint8 array, or a sequence of paths, PIL images or arrays. Labels are names or whole numbers."""
    samples, names = _store(images), np.asarray(labels)
    if names.shape not in ((len(samples),), (len(samples), 1)):
        raise FovealError(f"{len(samples):,} images need as many labels, not an array of {list(names.shape)}")
    if groups is not None and np.shape(groups) != (len(samples),):
        raise FovealError(f"{len(samples):,} images need as many groups, not an array of {list(np.shape(groups))}")
    for row, name in enumerate(names.ravel().tolist()):
        if name is None or name == "" or (isinstance(name, float) and not name.is_integer()):
            raise FovealError(f"labels[{row}] is {name!r}, which is neither a name nor a whole number")
    return assemble("picture", "arrays", {"train": Part.named(samples, names.ravel().astype(str).tolist(), groups)})
