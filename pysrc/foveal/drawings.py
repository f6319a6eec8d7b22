"""Many drawings in a few flat arrays."""

import struct
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foveal.errors import FovealError

MAX_POINTS = 100_000  # in one drawing; FV_MAX_DRAWING_POINTS in C


@dataclass(frozen=True, eq=False, slots=True)
class Drawings:
    """A ragged batch of drawings, each a series of strokes, each a series of points, with y growing downwards.

    Drawing i has strokes `drawing_starts[i]` up to `drawing_starts[i + 1]`, and stroke j has points `stroke_starts[j]`
    up to `stroke_starts[j + 1]`. The arrays may be memory-mapped: only their types are checked here, and the kernels
    check the values of each drawing that they reach. A drawing may have no strokes, but a stroke always has a point.
    """

    points: NDArray[np.float32]
    stroke_starts: NDArray[np.int64]
    drawing_starts: NDArray[np.int64]
    times: NDArray[np.float32] | None = None

    def __post_init__(self) -> None:
        if not _is_dense(self.points, np.float32, 2) or self.points.shape[1] != 2:
            raise FovealError("points must be a contiguous float32 array of shape [P, 2]")
        for starts in (self.stroke_starts, self.drawing_starts):
            if not _is_dense(starts, np.int64, 1) or not len(starts):
                raise FovealError("starts must be contiguous int64 arrays, one longer than the number of their items")
        if self.times is not None and not (
            _is_dense(self.times, np.float32, 1) and len(self.times) == len(self.points)
        ):
            raise FovealError("times must be a contiguous float32 array with a value for each point")

    @classmethod
    def from_strokes(cls, drawings: Iterable[Any]) -> "Drawings":
        """From Quick, Draw!'s order: a drawing is a list of strokes, and a stroke is [xs, ys] or [xs, ys, times].

        Empty strokes are left out. Times are kept if every stroke has them, and count from each drawing's first point.
        """
        xs: list[float] = []
        ys: list[float] = []
        times: list[float] = []
        stroke_starts, drawing_starts = [0], [0]
        try:
            for drawing in drawings:
                first_time = None
                for stroke in drawing:
                    if not 2 <= len(stroke) <= 3 or not len(stroke[0]) == len(stroke[1]) == len(stroke[-1]):
                        raise TypeError
                    if not len(stroke[0]):
                        continue
                    xs.extend(stroke[0])
                    ys.extend(stroke[1])
                    stroke_starts.append(len(xs))
                    if len(stroke) == 3:
                        first_time = float(stroke[2][0]) if first_time is None else first_time
                        times.extend([time - first_time for time in stroke[2]])
                if len(xs) - stroke_starts[drawing_starts[-1]] > MAX_POINTS:
                    raise FovealError(f"drawing {len(drawing_starts) - 1} has more than {MAX_POINTS:,} points")
                drawing_starts.append(len(stroke_starts) - 1)
        except FovealError:
            raise
        except (TypeError, LookupError, ValueError, OverflowError):
            raise FovealError(
                f"drawing {len(drawing_starts) - 1} is not a list of strokes, each [xs, ys] or [xs, ys, times] with "
                "lists of one length; for strokes of [x, y] pairs use Drawings.from_points"
            ) from None
        points = np.ascontiguousarray(_finite_floats(xs + ys).reshape(2, -1).T)
        kept_times = _finite_floats(times) if times and len(times) == len(xs) else None
        return cls(points, np.array(stroke_starts, np.int64), np.array(drawing_starts, np.int64), kept_times)

    @classmethod
    def from_points(cls, drawings: Iterable[Any]) -> "Drawings":
        """From drawings that are lists of strokes, each a list of [x, y] or [x, y, time]."""
        return cls.from_strokes(_transposed(drawing, index) for index, drawing in enumerate(drawings))

    @classmethod
    def concatenate(cls, parts: Iterable["Drawings"]) -> "Drawings":
        """One batch from many. Each is released before the next is asked for, so a stream needs no second copy."""
        points, times = bytearray(), bytearray()
        stroke_starts, drawing_starts = bytearray(8), bytearray(8)
        point_count = stroke_count = 0
        for part in parts:
            points += part.points.data
            stroke_starts += (part.stroke_starts[1:] + point_count).data
            drawing_starts += (part.drawing_starts[1:] + stroke_count).data
            if part.times is not None:
                times += part.times.data
            point_count += len(part.points)
            stroke_count += len(part.stroke_starts) - 1
        return cls(
            np.frombuffer(points, np.float32).reshape(-1, 2),
            np.frombuffer(stroke_starts, np.int64),
            np.frombuffer(drawing_starts, np.int64),
            np.frombuffer(times, np.float32) if times and 2 * len(times) == len(points) else None,
        )

    def __len__(self) -> int:
        return len(self.drawing_starts) - 1

    def __getitem__(self, which: int | slice | ArrayLike) -> "Drawings":
        """A copy of the drawings at an index, a slice, an array of indices or a mask. It is always a batch."""
        firsts, lasts = np.atleast_1d(self.drawing_starts[:-1][which], self.drawing_starts[1:][which])  # type: ignore[index]
        strokes, drawing_starts = _runs(firsts, lasts)
        points, stroke_starts = _runs(self.stroke_starts[strokes], self.stroke_starts[strokes + 1])
        times = None if self.times is None else self.times[points]
        return Drawings(self.points.take(points, axis=0), stroke_starts, drawing_starts, times)

    def __iter__(self) -> Iterator["Drawings"]:
        return (self[index] for index in range(len(self)))

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise FovealError("these are drawings, not pixels: they need a sketch model, or kernels.rasterize")

    def __repr__(self) -> str:
        return f"<Drawings: {len(self):,} with {len(self.stroke_starts) - 1:,} strokes and {len(self.points):,} points>"

    @property
    def point_counts(self) -> NDArray[np.int64]:
        return np.diff(self.stroke_starts[self.drawing_starts])

    def beginnings(self, share: float) -> "Drawings":
        """The drawings as they were when `share` of their points, rounded up, had been drawn."""
        if not 0 <= share <= 1:
            raise FovealError(f"the share of a drawing must be from 0 to 1, not {share}")
        firsts = self.stroke_starts[self.drawing_starts[:-1]]
        lasts = firsts + np.ceil(self.point_counts * share).astype(np.int64)
        points, point_starts = _runs(firsts, lasts)
        strokes, drawing_starts = _runs(self.drawing_starts[:-1], np.searchsorted(self.stroke_starts, lasts))
        moved = np.repeat(firsts - point_starts[:-1], np.diff(drawing_starts))
        stroke_starts = np.append(self.stroke_starts[strokes] - moved, len(points))
        times = None if self.times is None else self.times[points]
        return Drawings(self.points[points], stroke_starts, drawing_starts, times)

    def to_strokes(self) -> list[list[list[list[float]]]]:
        """As plain lists, in the order that `from_strokes` takes."""
        rows = [*self.points.T.tolist(), *([] if self.times is None else [self.times.tolist()])]
        strokes = [[row[span] for row in rows] for span in _spans(self.stroke_starts)]
        return [strokes[span] for span in _spans(self.drawing_starts)]


def _is_dense(array: object, dtype: type, dimensions: int) -> bool:
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.ndim != dimensions:
        return False
    return array.flags.c_contiguous and array.flags.aligned


def _finite_floats(values: list[float]) -> NDArray[np.float32]:
    try:  # struct is quicker than NumPy, and takes neither strings nor None for numbers
        floats = np.frombuffer(struct.pack(f"={len(values)}f", *values), np.float32)
        if np.isfinite(floats).all():
            return floats
    except (struct.error, OverflowError):
        pass
    raise FovealError("a drawing's coordinates and times must be finite numbers")


def _transposed(drawing: Iterable[Iterable[Sized]], index: int) -> list[list[Any]]:
    try:
        strokes = [list(zip(*stroke, strict=True)) or [(), ()] for stroke in drawing]
        if all(2 <= len(stroke) <= 3 for stroke in strokes):
            return strokes
    except (TypeError, ValueError):
        pass
    raise FovealError(f"drawing {index} is not a list of strokes, each a list of [x, y] or [x, y, time]")


def _runs(begins: NDArray[np.int64], ends: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The numbers from each begin up to its end, one run after another, and where each run starts among them."""
    starts = np.zeros(len(begins) + 1, np.int64)
    np.cumsum(ends - begins, out=starts[1:])
    return np.arange(starts[-1]) + np.repeat(begins - starts[:-1], ends - begins), starts


def _spans(starts: NDArray[np.int64]) -> Iterator[slice]:
    return map(slice, starts[:-1].tolist(), starts[1:].tolist())
