"""A folder of pictures for each class, perhaps within train, validation and test folders."""

import os
from collections.abc import Container

import numpy as np
from numpy.typing import NDArray

from foveal.data.dataset import Dataset, Part, ReadOptions, assemble
from foveal.data.pictures import PictureFiles
from foveal.data.pixels import picture_suffixes
from foveal.data.source import Source
from foveal.progress import warn


def class_files(source: Source, suffixes: Container[str]) -> tuple[list[str], list[str], NDArray[np.int64]] | None:
    """The paths under each class folder, the classes' names, and the class of each path."""
    found = {name: folder.files(suffixes, deep=True) for name, folder in source.folders.items()}
    paths = [os.path.join(source.root, name, file) for name, files in found.items() for file in files]
    if not paths:
        return None
    if loose := source.files(suffixes):
        warn(f"{source.root}: ignoring {len(loose):,} files that are in no class folder, such as {loose[0]}")
    return paths, list(found), np.repeat(np.arange(len(found)), [len(files) for files in found.values()])


def _read_part(source: Source) -> Part | None:
    found = class_files(source, picture_suffixes())
    return found and Part(PictureFiles(found[0]), *found[1:])


def read(source: Source, options: ReadOptions) -> Dataset | None:
    parts = source.by_split(_read_part)
    return assemble("picture", "class folders", parts) if parts else None
