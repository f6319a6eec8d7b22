"""Stores of pictures: files that are decoded once into the cache, or an array."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foveal import kernels
from foveal.data.cache import cached
from foveal.data.dataset import Rows
from foveal.data.pixels import Pixels, as_rgb, read_picture
from foveal.errors import FovealError
from foveal.progress import bar

# Turns [N,H,W,C] pictures as they were given into what a model trains on, all of one shape.
Prepare = Callable[[Pixels], Pixels]

CHUNK = 1024
THREADS_PAY_FROM = 20_000  # bytes in a file; smaller ones are mostly Python, which threads only slow down


@dataclass(frozen=True)
class PictureFiles:
    paths: Sequence[str]

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, row: int) -> str:
        return self.paths[row]

    def take(self, rows: Rows) -> list[str]:
        return [self.paths[row] for row in rows.tolist()]

    def picture(self, row: int) -> Pixels:
        return read_picture(self.paths[row])

    def prepared(self, what: str, prepare: Prepare) -> Pixels:
        """Every picture after `prepare`, memory-mapped from the cache. `what` names the preparation."""
        folder = cached(what, self.paths, lambda folder: self._decode(folder, prepare))
        return np.asarray(np.load(folder / "pictures.npy", mmap_mode="r"))

    def _decode(self, folder: Path, prepare: Prepare) -> None:
        def decode(path: str) -> Pixels | FovealError:
            try:
                return prepare(read_picture(path)[None])[0]
            except FovealError as error:
                return error

        failures: list[FovealError] = []
        # Written, not mapped: a full disk then raises an error where a mapping would crash the process.
        with (
            open(folder / "pictures.npy", "wb") as file,
            ThreadPoolExecutor(kernels.threads()) as pool,
            bar("decoding", len(self), unit="picture") as progress,
        ):
            for start in range(0, len(self), CHUNK):
                paths = self.paths[start : start + CHUNK]
                results = list((pool.map if os.path.getsize(paths[0]) > THREADS_PAY_FROM else map)(decode, paths))
                failures += [result for result in results if isinstance(result, FovealError)]
                if not failures:
                    pictures = np.array(results)
                    if not start:
                        header = {"descr": "|u1", "fortran_order": False, "shape": (len(self), *pictures.shape[1:])}
                        np.lib.format.write_array_header_1_0(file, header)
                    file.write(pictures.data)
                progress.update(len(paths))
            file.flush()
            os.fsync(file.fileno())
        if failures:
            shown = "\n  ".join(map(str, failures[:10]))
            raise FovealError(f"{len(failures):,} of the pictures cannot be read; mend or remove them:\n  {shown}")


@dataclass(frozen=True)
class PictureArray:
    pixels: Pixels  # [N,H,W,C]
    origin: str = "images"

    def __len__(self) -> int:
        return len(self.pixels)

    def name(self, row: int) -> str:
        return f"{self.origin}[{row}]"

    def take(self, rows: Rows) -> Pixels:
        return self.pixels[rows]

    def picture(self, row: int) -> Pixels:
        return self.pixels[row]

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

    def prepared(self, what: str, prepare: Prepare) -> Pixels:
        return np.concatenate([prepare(picture[None]) for picture in self.pictures])


Pictures = PictureFiles | PictureArray | PictureList


def rgb_at(pictures: Pictures, size: int) -> Pixels:
    """All the pictures as [N,size,size,3]."""
    return pictures.prepared(f"rgb {size}", lambda batch: as_rgb(batch, size))
