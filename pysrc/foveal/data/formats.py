"""Recognising what a DATA argument holds."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from foveal.data import archives, arrays, folders, gtsrb, mesh, picture_tables
from foveal.data.dataset import Dataset, ReadOptions, Split
from foveal.data.pictures import PictureFiles
from foveal.data.sketches import datasets as sketches
from foveal.data.source import Source
from foveal.errors import FovealError

type Data = str | os.PathLike[str] | tuple[Any, ...]

# Each gives a Dataset, or None where the files are not in its format. The most particular come first.
READERS = (mesh.read, gtsrb.read, sketches.read, picture_tables.read, folders.read)


def read(data: Data, options: ReadOptions | None = None) -> Dataset:
    """A folder, file or archive; or (images, labels), or (images, labels, groups)."""
    options = options or ReadOptions()
    if isinstance(data, str | os.PathLike):
        dataset = replace(_read_path(Path(data), options), path=Path(data))
    elif isinstance(data, tuple | list) and len(data) in (2, 3):
        dataset = arrays.read(*data)
    else:
        raise FovealError(f"data must be a path or (images, labels), not {type(data).__name__}")
    if options.config and dataset.kind != "mesh":
        raise FovealError(f"{options.config} describes a Visual Mesh, but {dataset.name} holds {dataset.kind} data")
    if options.crop and any(getattr(split.samples, "boxes", None) is None for split in dataset.splits.values()):
        raise FovealError(f"{dataset.name} has no boxes to crop to; GTSRB's official and Kaggle layouts have them")
    if dataset.kind == "picture":
        dataset = replace(
            dataset, kind=options.kind or ("sketch" if sketches.holds_line_drawings(dataset) else "picture")
        )
    if options.per_class:
        dataset = replace(
            dataset, splits={name: split.first(options.per_class) for name, split in dataset.splits.items()}
        )
    dataset = dataset.only(options.classes) if options.classes else dataset
    return replace(dataset, splits={name: _without_unused_files(split) for name, split in dataset.splits.items()})


def _without_unused_files(split: Split) -> Split:
    """A store of picture files is decoded whole, and one bad file fails it."""
    files, rows = split.samples, split.rows
    if not isinstance(files, PictureFiles) or len(rows) == len(files):
        return split
    kept = PictureFiles([files.paths[row] for row in rows.tolist()], None if files.boxes is None else files.boxes[rows])
    return Split(kept, split.labels[rows], np.arange(len(rows)), None if split.groups is None else split.groups[rows])


def _read_path(path: Path, options: ReadOptions) -> Dataset:
    if not path.exists():
        raise FovealError(f"{path} does not exist")
    unpacked = archives.unpacked(path) if archives.is_archive(path) else None
    for source in Source.at(unpacked or path, confined=unpacked).unwrapped():
        for reader in READERS:
            try:
                if dataset := reader(source, options):
                    return dataset
            except FovealError as error:
                cause = str(error).replace(str(unpacked), str(path)) if unpacked else str(error)
                raise FovealError(cause if str(source.root) in str(error) else f"{path}: {cause}") from None
    if options.kind == "picture":  # which --from sets too, and under which strokes are passed over
        raise FovealError(f"{path} holds no pictures in class folders, and a picture model cannot learn strokes")
    raise FovealError(f"{path} holds no labelled data that foveal recognises; pictures need a folder for each class")
