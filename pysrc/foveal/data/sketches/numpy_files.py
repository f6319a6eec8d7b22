"""Quick, Draw!'s bitmaps in .npy files, and sketch-rnn's strokes in .npz files."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from foveal.data.pickles import load_arrays
from foveal.data.pixels import Pixels
from foveal.drawings import MAX_POINTS, Drawings
from foveal.errors import FovealError

MAX_ARRAY_BYTES = 1 << 30  # unpacked; the largest word of sketch-rnn has a tenth of this
MAX_ARRAY_POINTS = 40_000_000


def read_bitmaps(path: Path) -> Pixels:
    """[N,H,W,1], memory-mapped, from rows that are square bitmaps flattened, as Google's are, or from [N,H,W]."""
    with path.open("rb") as file:
        _check_start(file, np.lib.format.MAGIC_PREFIX, path)
    try:
        rows = np.lib.format.open_memmap(path, "r")
    except Exception as error:  # a damaged header can raise anything
        raise FovealError(f"{path} is cut short, or is not a plain array: {error}") from None
    side = math.isqrt(rows.shape[-1]) if rows.ndim else 0
    if rows.dtype == np.uint8 and side:
        if rows.ndim <= 2 and side * side == rows.shape[-1]:
            return np.asarray(rows).reshape(-1, side, side, 1)
        if (rows.ndim == 3 and rows.shape[2] > 4) or (rows.ndim == 4 and rows.shape[3] == 1):  # not one [H,W,C]
            return np.asarray(rows).reshape(*rows.shape[:3], 1)
    raise FovealError(f"{path} holds {rows.dtype} {list(rows.shape)}; bitmaps are uint8 [N,784] or [N,H,W]")


def sketch_rnn_members(path: Path) -> list[str]:
    """The arrays' names: train, valid and test in the published files."""
    with _opened(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_sketch_rnn(path: Path, member: str) -> Drawings:
    """Each drawing is rows of (step in x, step in y, whether the pen then lifts)."""
    with _opened(path) as archive, archive.open(f"{member}.npy") as file:
        if archive.getinfo(f"{member}.npy").file_size > MAX_ARRAY_BYTES:
            raise FovealError(f"{path}: {member} unpacks to more than {MAX_ARRAY_BYTES >> 30} GB")
        arrays = _read_array(file, path)
    try:
        # Counted first, since a small pickle can list one long drawing many times.
        if max(len(arrays), sum(map(len, arrays))) <= MAX_ARRAY_POINTS:
            return _from_steps([np.asarray(steps, np.float64) for steps in arrays])
    except (TypeError, ValueError, OverflowError):
        raise FovealError(
            f"{path}: {member} must hold drawings of up to {MAX_POINTS:,} finite rows of (dx, dy, pen lift of 0 or 1)"
        ) from None
    raise FovealError(f"{path}: {member} has more than {MAX_ARRAY_POINTS:,} points")


def _from_steps(drawings: list[NDArray[np.float64]]) -> Drawings:
    if any(steps.ndim != 2 or steps.shape[1] != 3 or len(steps) > MAX_POINTS for steps in drawings):
        raise ValueError
    rows = np.concatenate([np.empty((0, 3)), *drawings])
    starts = np.cumsum([0, *map(len, drawings)])
    if not (np.abs(rows[:, :2]) < 1e30).all() or not np.isin(rows[:, 2], (0, 1)).all():
        raise ValueError
    points = np.concatenate([np.empty((0, 2)), *(steps[:, :2].cumsum(0) for steps in drawings)], dtype=np.float32)
    stroke_starts = np.union1d(starts, np.flatnonzero(rows[:, 2]) + 1)
    return Drawings(points, stroke_starts, np.searchsorted(stroke_starts, starts))


def _read_array(file: IO[bytes], path: Path) -> Any:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read_header(file)
    if dtype.hasobject:
        return load_arrays(file, path)
    return np.frombuffer(file.read(), dtype).reshape(shape, order="F" if fortran else "C")


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    with path.open("rb") as file:
        _check_start(file, b"PK", path)
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except FovealError:
            raise
        except Exception as error:  # a damaged archive or header can raise anything
            raise FovealError(f"{path} is cut short or damaged: {error}") from None


def _check_start(file: IO[bytes], magic: bytes, path: Path) -> None:
    start = file.read(256)
    if not start.startswith(magic):
        what = (
            "empty"
            if not start
            else "a web page, from a failed download"
            if start.lstrip()[:1] == b"<"
            else "something else"
        )
        raise FovealError(f"{path} is not a {path.suffix} file: it is {what}")
