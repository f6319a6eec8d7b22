"""GTSRB, the German Traffic Sign Recognition Benchmark, in its official, Kaggle and Udacity layouts."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from foveal.classes import Classes, canonical
from foveal.data import tables
from foveal.data.dataset import Dataset, Part, ReadOptions, assemble
from foveal.data.pickles import load_arrays
from foveal.data.picture_tables import PathFinder
from foveal.data.pictures import PictureArray, PictureFiles
from foveal.data.pixels import as_batch
from foveal.data.source import Source, split_named
from foveal.errors import FovealError
from foveal.progress import warn

SIGNS = (
    "Speed limit (20km/h)",
    "Speed limit (30km/h)",
    "Speed limit (50km/h)",
    "Speed limit (60km/h)",
    "Speed limit (70km/h)",
    "Speed limit (80km/h)",
    "End of speed limit (80km/h)",
    "Speed limit (100km/h)",
    "Speed limit (120km/h)",
    "No passing",
    "No passing for vehicles over 3.5 metric tons",
    "Right-of-way at the next intersection",
    "Priority road",
    "Yield",
    "Stop",
    "No vehicles",
    "Vehicles over 3.5 metric tons prohibited",
    "No entry",
    "General caution",
    "Dangerous curve to the left",
    "Dangerous curve to the right",
    "Double curve",
    "Bumpy road",
    "Slippery road",
    "Road narrows on the right",
    "Road work",
    "Traffic signals",
    "Pedestrians",
    "Children crossing",
    "Bicycles crossing",
    "Beware of ice/snow",
    "Wild animals crossing",
    "End of all speed and passing limits",
    "Turn right ahead",
    "Turn left ahead",
    "Ahead only",
    "Go straight or right",
    "Go straight or left",
    "Keep right",
    "Keep left",
    "Roundabout mandatory",
    "End of no passing",
    "End of no passing by vehicles over 3.5 metric tons",
)
_SYMMETRIC, _HANDED = (11, 12, 13, 15, 17, 18, 22, 26, 30, 35), ((19, 20), (33, 34), (36, 37), (38, 39))
# What each sign is in a mirror, for those that are then still signs.
MIRROR_IMAGES = {SIGNS[n]: SIGNS[n] for n in _SYMMETRIC} | {
    SIGNS[a]: SIGNS[b] for pair in _HANDED for a, b in (pair, pair[::-1])
}
EDITIONS = {39_209: ", final edition", 26_640: ", competition edition"}
TEST_SIZE = 12_630
TRACK_LENGTH = 30
MOST_TRACKS = 75  # in one class
PPM = (".ppm",)
BOX = {"box": ("roix1",)}
EDGES = {"Roi.X1": ("roix1",), "Roi.Y1": ("roiy1",), "Roi.X2": ("roix2",), "Roi.Y2": ("roiy2",)}
CLASS = {"class": ("classid",)}

# TRACK_FRAME, or CLASS_TRACK_FRAME, as in every edition of GTSRB and the folders that people copy out of them.
SIGN_FRAME = re.compile(r"(?:\d{5}_)?(\d{5})_(\d{5})\D")

type Listing = list[tuple[str, str, list[int] | None]]  # a path, a class and perhaps a box for each picture


def read(source: Source, options: ReadOptions) -> Dataset | None:
    for layout, read_parts in (("official", _official), ("Kaggle", _kaggle), ("Udacity", _udacity)):
        if parts := read_parts(source, options.crop):
            dataset = assemble("picture", f"pictures in GTSRB's {layout} layout", parts)
            dataset = replace(dataset, missing_test=None if "test" in parts else _missing_test(source))
            numbers = dataset.classes.numbers
            if not numbers or max(numbers) >= len(SIGNS) or not _is_german(parts):
                return dataset
            edition = EDITIONS.get(sum(len(part.labels) for split, part in parts.items() if split != "test"), "")
            classes = Classes(tuple(SIGNS[number] for number in numbers), numbers)
            return replace(dataset, format=f"GTSRB ({layout} layout{edition})", classes=classes)
    return None


def _is_german(parts: dict[str, Part]) -> bool:
    """The Belgian and Chinese sets, and many people's own, borrow the layout and number other signs.

    What marks GTSRB is its tracks of thirty frames. Its test pictures have none, so alone they must be complete.
    """
    part = parts.get("train") or parts.get("validation")
    if part is None:
        return len(parts["test"].labels) == TEST_SIZE
    if not isinstance(part.samples, PictureFiles):
        return bool(np.isin(np.bincount(part.labels) % TRACK_LENGTH, (0, TRACK_LENGTH - 1)).all())
    matches = [SIGN_FRAME.match(os.path.basename(path)) for path in part.samples.paths[:1000]]
    places = np.array([(int(match[1]), int(match[2])) for match in matches if match])
    if 2 * len(places) <= len(matches):
        return False
    track, frame = places.max(0)
    return bool(track < MOST_TRACKS and TRACK_LENGTH // 2 <= frame < TRACK_LENGTH)


def _listing(table: tables.Table, source: Source, crop: bool, folder: Path | None = None) -> Listing:
    finder = PathFinder(source, table.path, folder)
    if crop and (missing := [edge for edge in EDGES if edge not in table.positions]):
        raise FovealError(f"{table.path} has no {missing[0]} column to crop by")
    if not crop:
        table = replace(table, positions={column: table.positions[column] for column in ("path", "class")})
    # One widely copied Kaggle edition has this stray prefix on its paths.
    return [
        (finder.find(row["path"].removeprefix("/code/"), line), row["class"], _box(row, table, line) if crop else None)
        for line, row in table.rows("path", "class")
    ]


def _box(row: dict[str, str], table: tables.Table, line: int) -> list[int]:
    box = [int(text) for edge in EDGES if re.fullmatch("[0-9]{1,9}", text := canonical(row[edge]))]
    if len(box) < 4 or box[0] > box[2] or box[1] > box[3]:
        raise FovealError(f"{table.path}, line {line}: {', '.join(row[edge] for edge in EDGES)} is not a box")
    return box


def _as_parts(listings: dict[str, Listing]) -> dict[str, Part]:
    columns = {split: list(zip(*listing, strict=True)) for split, listing in listings.items() if listing}
    return {
        split: Part.named(PictureFiles(paths, boxes[0] and np.array(boxes)), labels)
        for split, (paths, labels, boxes) in columns.items()
    }


def _annotations(source: Source) -> list[str]:
    return [file for file in source.files(tables.SUFFIXES, deep=True) if Path(file).name.upper().startswith("GT-")]


def _test_folders(source: Source) -> list[Path]:
    """Where the official test pictures are. They are numbered from zero, without a track."""
    firsts = [entry for entry in source.files(PPM, deep=True) if f"/{entry}".endswith("/00000.ppm")]
    return [(source.root / entry).parent for entry in firsts]


def _missing_test(source: Source) -> str | None:
    if not _test_folders(source):
        return None
    return f"{source.root}: no table gives the test pictures' ClassId; add GT-final_test.csv, a separate download"


def _official(source: Source, crop: bool) -> dict[str, Part]:
    """Each class folder has its own table. The test labels come separately, and may have been put anywhere."""
    listings: dict[str, Listing] = defaultdict(list)
    for file in _annotations(source):
        table = tables.find_table(source.root / file, {"path": ("filename",), **BOX, **CLASS}, EDGES)
        if "test" not in Path(file).name.lower():
            if not table:
                raise FovealError(f"{source.root / file} lacks one of the columns Filename, Roi.X1 and ClassId")
            splits = (split for folder in file.split("/")[:-1] if (split := split_named(folder)))
            listings[next(splits, "train")] += _listing(table, source, crop)
        elif table and "online" not in Path(file).name.lower():
            folders = _test_folders(Source.at(source.root) if source.is_file else source)
            final = [folder for folder in folders if "online" not in str(folder.relative_to(source.root)).lower()]
            listings["test"] = _listing(table, source, crop, next(iter(final), None))
    if _annotations(source) and not listings and (missing := _missing_test(source)):
        raise FovealError(missing)
    _warn_of_unlisted(source, listings)
    return _as_parts(listings)


def _warn_of_unlisted(source: Source, listings: dict[str, Listing]) -> None:
    """A class's table may be lost or cut short. The test pictures, which have no track, are reported elsewhere."""
    frames = [entry for entry in source.files(PPM, deep=True) if entry[-10:-9] == "_"] if "train" in listings else []
    if len(frames) > sum(len(listings.get(split, ())) for split in ("train", "validation")):
        listed = {path for listing in listings.values() for path, *_ in listing}
        if unlisted := [entry for entry in frames if os.path.join(source.root, entry) not in listed]:
            warn(f"{source.root}: ignoring {len(unlisted):,} pictures that no GT table lists, such as {unlisted[0]}")


def _kaggle(source: Source, crop: bool) -> dict[str, Part]:
    listings = {}
    for file in source.files(tables.SUFFIXES):
        split = split_named(Path(file).stem)
        if split and (table := tables.find_table(source.root / file, {"path": ("path",), **BOX}, CLASS | EDGES)):
            if "class" not in table.positions:
                raise FovealError(f"{table.path} has no ClassId column")
            listings[split] = _listing(table, source, crop)
    return _as_parts(listings)


def _udacity(source: Source, crop: bool) -> dict[str, Part]:
    parts = {}
    for file in source.files({".p"}):
        path = source.root / file
        with open(path, "rb") as pickled:
            content = load_arrays(pickled, path)
        if not isinstance(content, dict) or not content.keys() >= {"features", "labels"}:
            raise FovealError(f"{path} is not a dictionary with features and labels")
        try:
            pixels, labels = as_batch(np.asarray(content["features"])), np.asarray(content["labels"])
        except ValueError as error:
            raise FovealError(f"{path}: {error}") from None
        if labels.shape != pixels.shape[:1] or labels.dtype.kind not in "iu":
            raise FovealError(f"{path} needs one whole-number label for each of its {len(pixels):,} pictures")
        split = split_named(path.stem) or ("train" if source.is_file else None)
        if split is None:
            raise FovealError(f"{path} is not named train.p, valid.p or test.p")
        parts[split] = Part.named(PictureArray(pixels, str(path)), labels.tolist(), _tracks(labels).tolist())
    return parts


def _tracks(labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """The pickles have no file names, but keep each track's frames in a run.

    One track is a frame short. In a class that does not divide evenly only the first is certain, so the rest are
    kept together.
    """
    tracks = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        runs = np.arange(len(rows)) // TRACK_LENGTH
        tracks[rows] = rows[TRACK_LENGTH * (runs.clip(max=1) if len(rows) % TRACK_LENGTH else runs)]
    return tracks
