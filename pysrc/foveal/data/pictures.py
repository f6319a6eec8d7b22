"""Stores of pictures: files that are decoded once into the cache, or an array."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from foveal import kernels
from foveal.data import checksums
from foveal.data.cache import cached
from foveal.data.columns import Columns, writing
from foveal.data.dataset import Rows, Samples
from foveal.data.files import Files, read_ahead
from foveal.data.parallel import MOST_THREADS, in_threads
from foveal.data.pixels import PLAIN_SUFFIXES, Pixels, as_rgb, read_picture
from foveal.data.workers import in_processes
from foveal.errors import FovealError
from foveal.progress import bar

# Turns [N,H,W,C] pictures as they were given into what a model trains on, all of one shape.
type Prepare = Callable[[Pixels], Pixels]

CHUNK = 1024
CHUNK_BYTES = 1 << 20  # of files, for one thread at a time
SMALL = 1 << 17  # bytes of pixels; decoding a smaller picture is mostly Python, which threads cannot share
PROCESSES_PAY_FROM = 10_000  # pictures that Pillow decodes

_Packed = tuple[tuple[int, ...], bytes]  # a shape and its pixels, which cross a pipe sooner than an array


def _decode_small(paths: Sequence[str]) -> list[_Packed | None]:
    """None for each picture that is large or unreadable."""
    read_ahead(paths)
    decoded: list[_Packed | None] = [None] * len(paths)
    for i, path in enumerate(paths):
        try:
            if (pixels := read_picture(path)).size < SMALL:
                decoded[i] = pixels.shape, pixels.tobytes()
        except FovealError:
            continue
    return decoded


def _decode_none(paths: Sequence[str]) -> list[_Packed | None]:
    read_ahead(paths)
    return [None] * len(paths)


class _Decoded(msgspec.Struct):
    count: int = 0
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class PictureFiles:
    """With `boxes`, each picture is cropped to its own: left, top, right and bottom, all inclusive."""

    paths: Sequence[str]
    boxes: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, row: int) -> str:
        return self.paths[row]

    def take(self, rows: Rows) -> list[str] | list[Pixels]:
        read_ahead(paths := [self.paths[row] for row in rows.tolist()])
        return paths if self.boxes is None else [self.picture(row) for row in rows.tolist()]

    def picture(self, row: int) -> Pixels:
        return self._cropped(read_picture(self.paths[row]), row)

    def checksum(self) -> int:
        return checksums.of_files(self.files) ^ self._checksum_of_boxes()

    def prepared(self, what: str, prepare: Prepare) -> Pixels:
        """Every picture after `prepare`, memory-mapped from the cache. `what` names the preparation."""
        what = f"{what} {self._checksum_of_boxes()}"
        stored = Columns(cached(what, self.files, lambda folder: self._store(folder, prepare), resumes=True), _Decoded)
        return stored.mapped("pixels", np.uint8).reshape(len(self), *stored.notes.shape)

    @cached_property
    def files(self) -> Files:
        return Files(self.paths)

    def _checksum_of_boxes(self) -> int:
        return checksums.of_arrays([] if self.boxes is None else [self.boxes])

    def _cropped(self, pixels: Pixels, row: int) -> Pixels:
        if self.boxes is None:
            return pixels
        left, top, right, bottom = self.boxes[row].tolist()
        if not (inside := pixels[top : bottom + 1, left : right + 1]).size:
            raise FovealError(f"{self.paths[row]}: its box lies outside it")
        return inside

    def _spreading(self) -> tuple[int, bool]:
        """The most threads that will help to decode these, and whether each needs a process to do it in."""
        some = self.paths[:: len(self) // 5 + 1]
        if kernels.threads() == 1 or 2 * _decode_small(some).count(None) >= len(some):
            return MOST_THREADS, False
        are_many = len(self) >= PROCESSES_PAY_FROM * (10 if some[0].endswith(PLAIN_SUFFIXES) else 1)
        return MOST_THREADS if are_many else 1, are_many

    def _store(self, folder: Path, prepare: Prepare) -> None:
        def decode(start: int) -> tuple[list[Pixels], list[FovealError]]:
            pictures, errors = [], []
            for row, packed in enumerate(decode_early(self.paths[start : start + step]), start):
                try:
                    pixels = np.ndarray(packed[0], np.uint8, packed[1]) if packed else read_picture(self.paths[row])
                    pictures.append(prepare(self._cropped(pixels, row)[None]))
                except FovealError as error:
                    errors.append(error)
            return pictures, errors

        step = min(CHUNK_BYTES * len(self) // (self.files.size + 1) + 1, CHUNK // 4)
        threads, needs_processes = self._spreading()
        failures: list[FovealError] = []
        with (
            writing(folder, ["pixels"], _Decoded) as out,
            in_processes(_decode_small) if needs_processes else nullcontext(_decode_none) as decode_early,
            closing(in_threads(decode, range(out.notes.count, len(self), step), threads)) as chunks,
            bar("decoding", len(self), initial=out.notes.count, unit="picture") as progress,
        ):
            for pictures, errors in chunks:
                failures += errors
                if not failures:
                    out.append(pixels=np.concatenate(pictures))
                    out.notes.count, out.notes.shape = out.notes.count + len(pictures), pictures[0].shape[1:]
                    out.mark()
                progress.update(len(pictures) + len(errors))
        if failures:
            shown = "\n  ".join(map(str, failures[:10]))
            raise FovealError(f"{len(failures):,} of the pictures cannot be read; mend or remove them:\n  {shown}")


@dataclass(frozen=True)
class PictureArray:
    pixels: Pixels  # [N,H,W,C]
    origin: str = "images"
    known_checksum: int | None = None

    def __len__(self) -> int:
        return len(self.pixels)

    def name(self, row: int) -> str:
        return f"{self.origin}[{row}]"

    def take(self, rows: Rows) -> Pixels:
        return self.pixels[rows]

    def picture(self, row: int) -> Pixels:
        return self.pixels[row]

    def checksum(self) -> int:
        return checksums.of_arrays([self.pixels]) if self.known_checksum is None else self.known_checksum

    def prepared(self, what: str, prepare: Prepare) -> Pixels:
        return np.concatenate([prepare(self.pixels[start : start + CHUNK]) for start in range(0, len(self), CHUNK)])


@dataclass(frozen=True)
class PictureList:
    """Pictures in memory, of different sizes."""

    pictures: Sequence[Pixels]

    def __len__(self) -> int:
        return len(self.pictures)

    def name(self, row: int) -> str:
        return f"images[{row}]"

    def take(self, rows: Rows) -> list[Pixels]:
        return [self.pictures[row] for row in rows.tolist()]

    def picture(self, row: int) -> Pixels:
        return self.pictures[row]

    def checksum(self) -> int:
        return checksums.of_arrays(self.pictures)

    def prepared(self, what: str, prepare: Prepare) -> Pixels:
        return np.concatenate([prepare(picture[None]) for picture in self.pictures])


type Pictures = PictureFiles | PictureArray | PictureList


def readable(samples: Samples, rows: Rows) -> Iterator[Pixels]:
    """A few pictures to judge the rest by. Bad ones are passed over, since decoding will report them all together."""
    for row in rows.tolist():
        try:
            yield cast(Pictures, samples).picture(row)
        except FovealError:
            continue


def rgb_at(pictures: Pictures, size: int) -> Pixels:
    """All the pictures as [N,size,size,3]."""
    return pictures.prepared(f"rgb {size}", lambda batch: as_rgb(batch, size))
