"""Recognising data sets of sketches: a file or a folder for each word, or pictures that are line drawings."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from foveal.classes import Classes
from foveal.data.dataset import Dataset, Part, ReadOptions, assemble
from foveal.data.folders import class_files, companions
from foveal.data.pictures import readable
from foveal.data.pixels import Pixels, picture_suffixes
from foveal.data.sketches.files import BITMAPS, format_of, read_blocks, unlabelled, word_of
from foveal.data.sketches.numpy_files import read_sketch_rnn, sketch_rnn_members
from foveal.data.sketches.records import Block, find_kaggle_table
from foveal.data.sketches.store import WordFile, bitmap_part, stroke_part
from foveal.data.source import Source, split_named
from foveal.errors import FovealError
from foveal.progress import warn

# Where a folder holds the same drawings in several forms, the first of these is used.
FORMATS = {
    "Quick, Draw! ndjson": (".ndjson", ".jsonl"),
    "Quick, Draw! binary": (".bin",),
    "Kaggle doodles": (".csv", ".tsv"),
    "sketch-rnn": (".npz",),
    "Quick, Draw! bitmaps": (BITMAPS,),
    "SVG drawings": (".svg",),
    "JSON drawings": (".json",),
}
_KAGGLE_FOLDERS = ("train_simplified", "train_raw")
_ONE_DRAWING_EACH = (".svg", ".json")
_ONE_WORD_EACH = (".ndjson", ".jsonl", ".bin", ".npz", BITMAPS)


def read(source: Source, options: ReadOptions) -> Dataset | None:
    pictures = source.count(picture_suffixes())
    for format, suffixes in FORMATS.items():
        # A few such files among more pictures are notes on the pictures.
        entries = set(_files_in(source, suffixes, deep=True))
        if entries and ".json" in suffixes:  # labelling tools and photo libraries save one beside each picture
            entries -= companions(entries, source.files(picture_suffixes(), deep=True))
        if len(entries) < max(pictures, 1):
            continue
        if options.kind == "picture" and suffixes != (BITMAPS,):
            continue
        if found := source.by_split(partial(_word_files, suffixes=suffixes)):
            _warn_of_other_words(source, found, format)
            parts = _parts(found, suffixes[0], options)
            if options.classes:  # before a misspelt word is lost among those that were passed over
                Classes.from_names(name for part in parts.values() for name in part.names).choose(options.classes, "it")
            return assemble(options.kind or "sketch", format, parts)
    return None


def _files_in(source: Source, suffixes: tuple[str, ...], deep: bool = False) -> list[str]:
    return [name for name in source.files({*suffixes, ".gz"}, deep=deep) if format_of(name) in suffixes]


def _warn_of_other_words(source: Source, found: dict[str, list[WordFile]], format: str) -> None:
    words = {file.word for files in found.values() for file in files}
    others = _files_in(source, _ONE_WORD_EACH, deep=True)
    if missed := [entry for entry in others if word_of(Path(entry)) not in words]:
        warn(f"{source.root}: reading only {format}, and ignoring {len(missed):,} other words, such as {missed[0]}")


def _word_files(source: Source, suffixes: tuple[str, ...]) -> list[WordFile] | None:
    source = next((source.folders[name].unwrapped()[0] for name in _KAGGLE_FOLDERS if name in source.folders), source)
    paths = [source.root / name for name in _files_in(source, suffixes)]
    if ".csv" in suffixes:
        paths = _with_words(paths, source.is_file)
    if paths and (source.is_file or suffixes[0] not in _ONE_DRAWING_EACH or not source.folders):
        return [WordFile(path, word_of(path)) for path in paths]
    if suffixes[0] in _ONE_DRAWING_EACH and (found := class_files(source, suffixes)):
        if empty := np.setdiff1d(range(len(found[1])), found[2]).tolist():
            warn(f"{source.root}: ignoring {', '.join(found[1][i] for i in empty)}, with no {suffixes[0]} files")
        return [WordFile(Path(path), found[1][label]) for path, label in zip(found[0], found[2], strict=True)]
    return None


def _with_words(paths: list[Path], is_alone: bool) -> list[Path]:
    """The tables of labelled drawings. The competition's test file has no words, and its sample no drawings."""
    tables = [table for path in paths if (table := find_kaggle_table(path))]
    if wordless := [table.path for table in tables if "word" not in table.positions]:
        message = f"{wordless[0]} has no word column, so it is only good for foveal predict"
        if is_alone:
            raise FovealError(message)
        warn(message)
    return [table.path for table in tables if "word" in table.positions]


def _parts(found: dict[str, list[WordFile]], suffix: str, options: ReadOptions) -> dict[str, Part]:
    if suffix == BITMAPS:
        return {split: bitmap_part(files, options) for split, files in found.items()}
    if suffix == ".npz" and len(found) == 1:
        return _sketch_rnn_parts(next(iter(found.values())), options)
    if len(found) == 1 and "train" in found:
        found = _split_by_name(found["train"])
    return {split: stroke_part(files, read_blocks, "", options) for split, files in found.items()}


def _split_by_name(files: list[WordFile]) -> dict[str, list[WordFile]]:
    """train.ndjson and test.ndjson are splits, unless other files show that "train" is a word."""
    splits = [split_named(file.word) for file in files]
    if len(files) < 2 or not all(splits):
        return {"train": files}
    return {str(split): [file for file in files if split_named(file.word) == split] for split in splits}


def _sketch_rnn_parts(files: list[WordFile], options: ReadOptions) -> dict[str, Part]:
    members = {file.path: {split_named(name): name for name in sketch_rnn_members(file.path)} for file in files}
    if strays := [path for path, found in members.items() if None in found or not found]:
        raise FovealError(f"{strays[0]} is not a sketch-rnn file, whose arrays are called train, valid and test")

    def blocks(path: Path, split: str) -> Iterator[Block]:
        yield unlabelled(read_sketch_rnn(path, members[path][split]))

    return {
        split: stroke_part(having, partial(blocks, split=split), split, options)
        for split in ("train", "validation", "test")
        if (having := [file for file in files if split in members[file.path]])
    }


def holds_line_drawings(dataset: Dataset) -> bool:
    """Whether nearly all of a sample of the pictures are thin, colourless lines on a plain, colourless ground."""
    split, verdicts = next(iter(dataset.splits.values())), []
    for picture in readable(split.samples, split.spread(20)):
        verdicts.append(_is_line_drawing(picture))
        if verdicts.count(False) > 4:
            return False
    return any(verdicts)


def _is_line_drawing(picture: Pixels) -> bool:
    step = max(picture.shape[:2]) // 1500 + 1
    planes = picture[::step, ::step].transpose(2, 0, 1).astype(np.float32)
    if len(planes) % 2 == 0:
        planes[:-1] *= planes[-1] / 255
    ground = np.median(planes, axis=(1, 2), keepdims=True)
    difference = planes - ground
    contrast = np.abs(difference).max(0)
    ink = contrast > contrast.max() / 3
    # Without strong ink, the thin lines would be a flat picture's noise.
    if contrast.max() < 64 or (contrast < 12).mean() < 0.5 or (len(planes) > 2 and np.ptp(ground[:3]) > 48):
        return False
    colour = np.ptp(difference[:3, ink], axis=0).mean() if len(planes) > 2 else 0
    edges = sum(np.count_nonzero(np.diff(ink, axis=axis, prepend=False, append=False)) for axis in (0, 1))
    extent = max(np.ptp(places) + 1 for places in np.nonzero(ink))
    # Colour may be what tells the classes apart, and a sketch model cannot see it.
    return bool(colour < 24 and 2 * ink.sum() / edges < 0.085 * extent)
