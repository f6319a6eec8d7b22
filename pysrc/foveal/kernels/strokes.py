"""Kernels on drawings: bitmaps, padded sequences, simplification and parsing."""

import math
from collections.abc import Sequence, Sized
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from foveal.drawings import Drawings
from foveal.errors import FovealError
from foveal.kernels import _native
from foveal.kernels._native import dense, output

MAX_BITMAP_SIZE = 8192
BITMAP_DRAW_FLOATS = 40
CHANNELS = ("ink", "order", "time")

# Google's bitmaps show 304 units, with a pen of 16, around a drawing of 255.
GOOGLE_PEN = 16 / 304
GOOGLE_MARGIN = (304 - 255) / 2 / 304

RECORD_HEADER = np.dtype([("key_id", "<u8"), ("countrycode", "S2"), ("recognized", "?"), ("timestamp", "<u4")])


class StrokeJitter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Random changes to strokes, drawn afresh for each (seed, epoch, index of the drawing). Ranges reach either way."""

    unfinished: float = 0  # chance of keeping only the first 30% to 80% of the points
    drop: float = 0  # chance that each stroke but the longest is left out
    mirror: float = 0  # chance of swapping left and right
    bend: float = 0  # smooth local deformation: how far 4×4 control points move, as a share of the drawing's size
    stretch: float = 0  # logarithm of the aspect ratio
    shear: float = 0  # slope
    rotation: float = 0  # degrees
    scale: float = 0  # logarithm of the size, once the changed drawing has been fitted to the frame
    shift: float = 0  # share of the frame
    pen: float = 0  # logarithm of the pen's width

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            most = {"rotation": 180, "pen": 3, "scale": 3, "stretch": 3}.get(name, 1)
            if not 0 <= value <= most:
                raise FovealError(f"jitter's {name} must be from 0 to {most}, not {value}")


def rasterize(
    drawings: Drawings,
    size: int = 28,
    *,
    pen: float | None = None,
    margin: float | None = None,
    box: ArrayLike | None = None,
    channels: Sequence[Literal["ink", "order", "time"]] | None = None,
    refit: bool = False,
    merge: bool = False,
    indices: ArrayLike | None = None,
    jitter: StrokeJitter | None = None,
    seed: int = 0,
    epoch: int = 0,
    out: NDArray[np.uint8] | None = None,
) -> NDArray[np.uint8]:
    """White-on-black, antialiased bitmaps [N,size,size], or [N,size,size,C] given `channels`. By default, Google's.

    Each drawing, or else `box` (left, top, right, bottom), is centred and scaled to come within `margin` of the edges.
    `pen` and `margin` are in pixels. A drawing that already spans 0 to 255, give or take the few units that simplifying
    loses, stays where Google puts it, unless `refit` is set.

    Strokes are laid over one another; with `merge`, a pixel is shaded by its nearest
    stroke alone, so that the ink does not depend on how lines were split into strokes or how often they were retraced.
    Where there is ink, "order" is k / n on the kth of n strokes, and "time" rises from 1/4 to 1 as the drawing is made.
    `indices` picks drawings without copying them, and `jitter` changes them on the way.
    """
    pen, margin = _checked_style(size, pen, margin)
    if channels is not None and not (1 <= len(channels) <= 3 and set(channels) <= set(CHANNELS)):
        raise FovealError(f"channels must be a list of one to three of {', '.join(CHANNELS)}, not {channels!r}")
    if box is not None:
        box = _checked_box(box, jitter)
    _check_type(drawings)
    count, batch = _batch(drawings, indices, jitter, seed, epoch)
    shape = (count, size, size) if channels is None else (count, size, size, len(channels))
    out = output(out, shape, np.uint8, *_present(*_arrays_of(drawings), batch[0]))
    codes = (0,) if channels is None else [CHANNELS.index(name) for name in channels]
    _native.rasterize(out, drawings, *batch, size, pen, margin, box, refit, merge, codes)
    return out


def segments(
    drawings: Drawings,
    size: int,
    *,
    pen: float,
    margin: float,
    indices: ArrayLike,
    jitter: StrokeJitter | None = None,
    seed: int = 0,
    epoch: int = 0,
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """What `rasterize` with `refit` would draw, and how many of the rows each drawing has.

    A row is x, y, the step in each, and the pen. There is one for every point, of zeros if it starts no segment.
    """
    pen, margin = _checked_style(size, pen, margin)
    _check_type(drawings)
    count, batch = _batch(drawings, np.asarray(indices), jitter, seed, epoch)
    _native.longest_drawing(drawings, count, rows := batch[0])  # which checks them
    firsts, ends = (drawings.stroke_starts[drawings.drawing_starts[at]] for at in (rows, rows + 1))
    starts = np.concatenate([[0], np.cumsum(counts := ends - firsts)])
    _native.stroke_segments(out := np.empty((starts[-1], 5), np.float32), starts, drawings, *batch, size, pen, margin)
    return out, counts


def frame_ink(
    images: ArrayLike,
    size: int = 28,
    *,
    pen: float | None = None,
    margin: float | None = None,
    out: NDArray[np.float32] | None = None,
) -> NDArray[np.float32]:
    """Pictures of drawings, uint8 [N,H,W] or [N,H,W,C], redrawn as `rasterize` draws strokes with `refit` and `merge`.

    Ink is whatever differs from the ground, in any colour or in alpha. It is cropped, centred, and given the new pen.
    The result is float32 [N,size,size] from 0 to 1, and all zeros for a blank picture.
    """
    pictures = dense(images)
    if pictures.dtype != np.uint8 or pictures.ndim not in (3, 4):
        raise FovealError(f"pictures must be uint8 [N,H,W] or [N,H,W,C], not {pictures.dtype} {list(pictures.shape)}")
    pen, margin = _checked_style(size, pen, margin)
    out = output(out, (len(pictures), size, size), np.float32, pictures)
    _native.frame_ink(out, pictures if pictures.ndim == 4 else pictures[..., None], size, pen, margin)
    return out


def jitter_bitmaps(
    bitmaps: ArrayLike,
    size: int,
    *,
    indices: ArrayLike | None = None,
    jitter: StrokeJitter | None = None,
    seed: int = 0,
    epoch: int = 0,
    out: NDArray[np.uint8] | None = None,
) -> NDArray[np.uint8]:
    """Jitter for drawings that exist only as white-on-black bitmaps: uint8 [N,side,side] to [N,size,size].

    Sampling is linear, so `side` should be up to twice `size`. `unfinished` and `drop` need strokes, and do nothing.
    """
    sources = dense(bitmaps)
    if sources.dtype != np.uint8 or sources.ndim != 3 or sources.shape[1] != sources.shape[2]:
        raise FovealError(f"bitmaps must be uint8 [N,side,side], not {sources.dtype} {list(sources.shape)}")
    _checked_style(size, None, None)
    count, batch = _batch(sources, indices, jitter, seed, epoch)
    out = output(out, (count, size, size), np.uint8, *_present(sources, batch[0]))
    _native.jitter_bitmaps(out, sources, *batch, size)
    return out


def bitmap_draws(
    side: int, *, indices: ArrayLike, jitter: StrokeJitter | None = None, seed: int = 0, epoch: int = 0
) -> NDArray[np.float32]:
    """The changes that `jitter_bitmaps` would make to bitmaps of that side. A row is strokes.h's `fv_bitmap_draw`."""
    count, batch = _batch((), np.asarray(indices), jitter, seed, epoch)
    _native.bitmap_draws(out := np.empty((count, BITMAP_DRAW_FLOATS), np.float32), side, *batch)
    return out


def sequences(
    drawings: Drawings,
    length: int | None = None,
    *,
    offsets: bool = True,
    indices: ArrayLike | None = None,
    jitter: StrokeJitter | None = None,
    seed: int = 0,
    epoch: int = 0,
    out: NDArray[np.float32] | None = None,
) -> NDArray[np.float32]:
    """Rows [N,length,3] of x, y and a mark: 0 at a stroke's first point, 1 within it and −1 for padding.

    Each drawing is centred with a longer side of 1. With `offsets`, x and y are the step from the point before.
    `length` is by default that of the longest drawing, and cuts longer ones off. The rest is as for `rasterize`, which
    gives the same changed drawing for the same jitter, seed and epoch.
    """
    _check_type(drawings)
    count, batch = _batch(drawings, indices, jitter, seed, epoch)
    if length is None:
        length = max(_native.longest_drawing(drawings, count, batch[0]), 1)
    if not isinstance(length, int | np.integer) or length < 1:
        raise FovealError(f"length must be a whole number of at least 1, not {length!r}")
    out = output(out, (count, length, 3), np.float32, *_present(*_arrays_of(drawings), batch[0]))
    _native.stroke_sequences(out, drawings, *batch, length, offsets)
    return out


def from_lists(drawing: list[Any], size: int, pen: float, margin: float, points: bool) -> NDArray[Any] | None:
    """A short cut from one drawing's plain lists to a model's row of pixels, or its `points`. None if they are odd."""
    return _native.points_of_lists(drawing) if points else _native.bitmap_of_lists(drawing, size, pen, margin)


def simplify(drawings: Drawings, tolerance: float = 2.0) -> Drawings:
    """Quick, Draw!'s simplified form: at the origin, 255 long, in whole numbers, and thinned to within `tolerance`."""
    _check_type(drawings)
    if not 0 <= tolerance < math.inf:
        raise FovealError(f"tolerance must be finite and at least 0, not {tolerance}")
    points = np.empty((2 * len(drawings.points), 2), np.float32)
    stroke_starts = np.empty(len(drawings.stroke_starts), np.int64)
    _native.simplify(points, stroke_starts, drawings, tolerance)
    points.resize((stroke_starts[-1], 2), refcheck=False)
    return Drawings(points, stroke_starts, drawings.drawing_starts)


class ParseError(FovealError):
    """A fault at a byte `position` of a parser's input."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


class Parsed(NamedTuple):
    drawings: Drawings
    rest: NDArray[Any]
    length: int  # of the input that was used


def parse_drawing_lines(text: bytes) -> Parsed:
    """A drawing from each line of JSON that is not blank: a list of strokes, or an object with one under "drawing".

    `rest` is the bytes of the same lines with the drawings cut out, unchecked, for a JSON library to read.
    """
    return _parse(text, binary=False)


def parse_drawing_records(data: bytes) -> Parsed:
    """The whole records at the start of a Quick, Draw! .bin file. `rest` is an array of RECORD_HEADER."""
    return _parse(data, binary=True)


def _parse(data: bytes, binary: bool) -> Parsed:
    # The room that strokes.h asks for, mostly never touched. As one piece, malloc hands the same pages out again.
    room = len(data) // 2 + 2
    words = np.empty(4 * room, np.int64)
    points, drawing_starts = words[:room].view(np.float32).reshape(room, 2), words[room : 2 * room]
    stroke_starts, spare = words[2 * room : 3 * room], words[3 * room :].view(np.float32)
    times, rest = spare[:room], spare[room:].view(np.uint8)
    point_count, stroke_count, count, timed, rest_length, position, fault = _native.parse_drawings(
        points, times, stroke_starts, drawing_starts, rest, data, binary
    )
    if fault:
        raise ParseError(fault, position)
    kept_times = times[:point_count] if timed and point_count else None
    drawings = Drawings(
        points[:point_count], stroke_starts[: stroke_count + 1], drawing_starts[: count + 1], kept_times
    )
    return Parsed(drawings, np.frombuffer(rest, RECORD_HEADER, count) if binary else rest[:rest_length], position)


def _check_type(drawings: object) -> None:
    if not isinstance(drawings, Drawings):
        raise FovealError(f"expected Drawings, not {type(drawings).__name__}; Drawings.from_strokes takes plain lists")


def _checked_style(size: int, pen: float | None, margin: float | None) -> tuple[float, float]:
    if not isinstance(size, int | np.integer) or not 1 <= size <= MAX_BITMAP_SIZE:
        raise FovealError(f"size must be a whole number from 1 to {MAX_BITMAP_SIZE}, not {size!r}")
    pen = GOOGLE_PEN * size if pen is None else pen
    margin = GOOGLE_MARGIN * size if margin is None else margin
    if not 1e-3 <= pen <= MAX_BITMAP_SIZE:
        raise FovealError(f"pen must be from 0.001 to {MAX_BITMAP_SIZE} pixels, not {pen}")
    if not 0 <= margin < size / 2 - 1e-3:
        raise FovealError(f"margin must be at least 0 and under half the size, not {margin}")
    return pen, margin


def _checked_box(box: ArrayLike, jitter: StrokeJitter | None) -> NDArray[np.float32]:
    if jitter:
        raise FovealError("jitter fits each changed drawing to the frame, so it cannot be used with a box")
    edges = dense(box, np.float32)
    if edges.shape != (4,) or not np.isfinite(edges).all() or not (edges[:2] < edges[2:]).all():
        raise FovealError(f"box must be finite (left, top, right, bottom) with some area, not {box!r}")
    return edges


def _batch(
    drawings: Sized, indices: ArrayLike | None, jitter: StrokeJitter | None, seed: int, epoch: int
) -> tuple[int, tuple[Any, ...]]:
    """How many drawings are wanted, and the bindings' arguments that say which and how changed."""
    if indices is not None:
        indices = np.asarray(indices)
        if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
            raise FovealError("indices must be a list of whole numbers")
        indices = dense(indices, np.int64)
    count = len(drawings if indices is None else indices)
    reaches = None if jitter is None else np.array(msgspec.structs.astuple(jitter), np.float32)
    return count, (indices, reaches, int(seed) % 2**64, int(epoch) % 2**64)


def _arrays_of(drawings: Drawings) -> tuple[NDArray[Any] | None, ...]:
    return drawings.points, drawings.stroke_starts, drawings.drawing_starts, drawings.times


def _present(*arrays: NDArray[Any] | None) -> list[NDArray[Any]]:
    return [array for array in arrays if array is not None]
