"""A folder of pictures for each class, perhaps within train, validation and test folders."""

import os
from collections.abc import Container, Iterable
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from foveal.data.dataset import Dataset, Part, ReadOptions, assemble
from foveal.data.pictures import PictureFiles
from foveal.data.pixels import picture_suffixes
from foveal.data.source import NOTES, Source, split_named, splits_mentioned
from foveal.errors import FovealError
from foveal.progress import warn


def class_files(source: Source, suffixes: Container[str]) -> tuple[list[str], list[str], NDArray[np.int64]] | None:
    """The paths under each class folder, the classes' names, and the class of each path."""
    found = [
        folder.files(suffixes, deep=True, prefix=os.path.join(source.root, name, ""))
        for name, folder in source.folders.items()
    ]
    if not any(found):
        return None
    _refuse_splits(source, suffixes)
    _warn_of_surprises(source, suffixes)
    return list(chain(*found)), list(source.folders), np.repeat(np.arange(len(found)), [*map(len, found)])


def companions(entries: Iterable[str], samples: Iterable[str]) -> set[str]:
    """Those named after a sample, as a.json and a.jpg.json are after a.jpg. They are notes on it, or a second form."""
    names = {name for sample in samples for name in (sample, os.path.splitext(sample)[0])}
    return {entry for entry in entries if os.path.splitext(entry)[0] in names}


def _refuse_splits(source: Source, suffixes: Container[str]) -> None:
    """train/{cat,dog} is surely a class only beside one that is divided too, and differently, as car/{van,taxi} is."""
    divided = {name: folder for name, folder in source.folders.items() if len(folder.folders) > 1}
    for name, folder in divided.items():
        if not splits_mentioned(name) or folder.files(suffixes) or not folder.count(suffixes):
            continue
        if not any(folder.folders.keys().isdisjoint(other.folders) for other in divided.values()):
            raise FovealError(
                f"{source.root / name} could be a split or a class. If it is a split, name it as the data, or call "
                "the splits' folders train, validation and test; if it is a class, rename it"
            )


def _warn_of_surprises(source: Source, suffixes: Container[str]) -> None:
    if loose := source.files(suffixes):
        warn(f"{source.root}: ignoring {len(loose):,} files that are in no class folder, such as {loose[0]}")
    strays, nested, notes = [], [], NOTES - {""}  # a picture saved from the web may have no suffix
    for name, folder in source.folders.items():
        if others := folder.files({suffix for suffix in folder.suffixes - notes if suffix not in suffixes}, deep=True):
            unrelated = set(others) - companions(others, folder.files(suffixes, deep=True))
            strays += [f"{name}/{entry}" for entry in sorted(unrelated)]
        nested += [(name, inner) for inner in folder.folders if split_named(name) or split_named(inner)]
    if strays:
        warn(f"{source.root}: ignoring {len(strays):,} files of other types in the class folders, such as {strays[0]}")
    if nested:
        name, inner = nested[0]
        warn(f"{source.root}: taking {name}/{inner} for samples of the class {name!r}, and not for part of a split")


def _read_part(source: Source) -> Part | None:
    found = class_files(source, picture_suffixes())
    return found and Part(PictureFiles(found[0]), *found[1:])


def read(source: Source, options: ReadOptions) -> Dataset | None:
    parts = source.by_split(_read_part)
    return assemble("picture", "class folders", parts) if parts else None
