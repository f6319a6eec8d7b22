"""Reading every sample of a data set, to learn its sizes and to find what is unreadable or repeated."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from foveal.data.dataset import Dataset, Samples, Split
from foveal.data.files import read_ahead
from foveal.data.frames import Decoding, Frames
from foveal.data.parallel import MOST_THREADS, in_threads
from foveal.data.pictures import CHUNK, PictureFiles, Pictures
from foveal.data.pixels import Pixels, read_picture
from foveal.data.sketches.store import DrawingStore
from foveal.errors import FovealError
from foveal.progress import bar

THREADS_PAY_FROM = 10_000  # pixels in a sample


class Reading(NamedTuple):
    digest: bytes
    size: tuple[int, int]  # width and height, or a drawing's strokes and points
    contents: Any = 0  # a frame's pixels of each class, or its number of targets


@dataclass(frozen=True)
class Survey:
    """`readable` is the data without the samples that could not be read."""

    summary: dict[str, Any]
    readable: Dataset


def _digest(*arrays: NDArray[Any]) -> bytes:
    digest = hashlib.blake2b(repr(arrays[0].shape).encode(), digest_size=16)
    for array in arrays:
        digest.update(array.tobytes())
    return digest.digest()


def _of_pixels(pixels: Pixels, contents: Any = 0) -> Reading:
    return Reading(_digest(pixels), (pixels.shape[1], pixels.shape[0]), contents)


def _reader(samples: Samples) -> Callable[[int], Reading]:
    def drawing(row: int) -> Reading:
        drawings = cast(DrawingStore, samples).drawings
        starts = drawings.stroke_starts[drawings.drawing_starts[row] : drawings.drawing_starts[row + 1] + 1]
        points = drawings.points[starts[0] : starts[-1]]
        return Reading(_digest(points, starts - starts[0]), (len(starts) - 1, len(points)))

    def labelled_frame(row: int) -> Reading:
        frame, palette = decoding[row], decoding.palette
        if palette is None:
            return _of_pixels(frame.image, [len(frame.targets)])
        pixels = np.bincount(frame.codes.ravel(), minlength=len(palette.membership))
        return _of_pixels(frame.image, pixels @ palette.membership)

    if isinstance(samples, DrawingStore):
        return drawing
    if not isinstance(samples, Frames):
        return lambda row: _of_pixels(cast(Pictures, samples).picture(row))
    if samples.config is None:
        return lambda row: _of_pixels(read_picture(samples.sources[row].stored().image, samples.name(row)))
    decoding = Decoding(samples.sources, samples.config.flavours)
    return labelled_frame


def survey(dataset: Dataset) -> Survey:
    """Samples are duplicates if their decoded pixels or points are the same, whatever their files' formats."""
    unreadable, sizes, splits, counts = [], Counter[tuple[int, int]](), {}, {}
    digests = bytearray()
    with bar("reading", sum(map(len, dataset.splits.values())), unit="sample") as progress:
        for name, split in dataset.splits.items():
            attempt, good = _catching(_reader(split.samples)), []
            contents = np.zeros(len(dataset.classes) or 1, np.int64)
            first = attempt(int(split.rows[0]))
            is_large = isinstance(first, Reading) and first.size[0] * first.size[1] > THREADS_PAY_FROM
            step, threads = (CHUNK // 32, MOST_THREADS) if is_large else (CHUNK, 1)
            with closing(in_threads(attempt, _fetched(split, step), threads)) as readings:
                for reading in readings:
                    good.append(isinstance(reading, Reading))
                    if isinstance(reading, Reading):
                        digests += reading.digest
                        sizes[reading.size] += 1
                        if dataset.kind == "mesh":
                            contents += reading.contents
                    else:
                        unreadable.append(reading)
                    progress.update()
            counts[name] = contents if dataset.kind == "mesh" else split.counts(len(dataset.classes))
            if any(good):
                splits[name] = replace(split, rows=split.rows[good])

    readable, any_samples = replace(dataset, splits=splits), next(iter(dataset.splits.values())).samples
    is_seeker = isinstance(any_samples, Frames) and any_samples.config is not None and not dataset.classes
    summary = {
        "format": dataset.format,
        "kind": dataset.kind,
        "splits": {name: len(split) for name, split in dataset.splits.items()},
        "classes": {
            label: {name: int(column[i]) for name, column in counts.items()}
            for i, label in enumerate(["targets"] if is_seeker else dataset.classes.labels)
        },
        "sizes": _ranges(
            sizes, ("strokes", "points") if isinstance(any_samples, DrawingStore) else ("width", "height")
        ),
        "unreadable": unreadable,
        **_duplicates(readable, np.frombuffer(digests, "S16")),
    }
    return Survey(summary, readable)


def _fetched(split: Split, step: int) -> Iterator[int]:
    """Its rows, with their files asked of the disk `step` at a time."""
    for start in range(0, len(split), step):
        rows = split.rows[start : start + step].tolist()
        if isinstance(split.samples, PictureFiles):
            read_ahead(map(split.samples.name, rows))
        yield from rows


def _catching(read: Callable[[int], Reading]) -> Callable[[int], Reading | str]:
    def attempt(row: int) -> Reading | str:
        try:
            return read(row)
        except FovealError as error:
            return str(error)

    return attempt


def _ranges(sizes: Counter[tuple[int, int]], names: tuple[str, str]) -> dict[str, dict[str, int]]:
    if not sizes:
        return {}
    ranges = np.quantile(list(sizes), [0, 0.5, 1], axis=0, weights=list(sizes.values()), method="inverted_cdf")
    return {
        name: dict(zip(("least", "median", "most"), map(int, column), strict=True))
        for name, column in zip(names, ranges.T, strict=True)
    }


def _duplicates(dataset: Dataset, digests: NDArray[Any]) -> dict[str, list[list[dict[str, Any]]]]:
    """`digests` has one for each row of each split in turn."""
    splits = list(dataset.splits.items())
    starts = np.cumsum([0, *(len(split) for _, split in splits)])

    def describe(place: int) -> dict[str, Any]:
        index = int(np.searchsorted(starts, place, "right")) - 1
        name, split = splits[index]
        row = int(split.rows[place - starts[index]])
        label = None if dataset.kind == "mesh" else dataset.classes.labels[split.labels[row]]
        return {"split": name, "label": label, "name": split.samples.name(row)}

    _, kinds, copies = np.unique(digests, return_inverse=True, return_counts=True)
    groups: dict[int, list[dict[str, Any]]] = {}
    for place in np.flatnonzero(copies[kinds] > 1).tolist():
        groups.setdefault(int(kinds[place]), []).append(describe(place))

    def differing(key: str) -> list[list[dict[str, Any]]]:
        return [group for group in groups.values() if len({member[key] for member in group}) > 1]

    return {
        "duplicates_across_splits": differing("split"),
        "duplicates_across_classes": differing("label"),
        "duplicates_within_classes": [
            group for group in groups.values() if len({(copy["split"], copy["label"]) for copy in group}) < len(group)
        ],
    }
