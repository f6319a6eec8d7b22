"""Checksums of samples. They depend on contents alone, so data keeps its own when it is copied or moved."""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foveal.data.cache import cached
from foveal.data.files import Files, read_ahead
from foveal.progress import bar
from foveal.saving import write_atomically

_FILES_AT_ONCE = 256
_BLOCK = 1 << 16


def of_arrays(arrays: Iterable[NDArray[Any]]) -> int:
    checksum = 0
    for array in arrays:
        for piece in [array] if array.flags.c_contiguous else array:  # a strided one is not copied whole
            checksum = zlib.crc32(np.ravel(piece).data, checksum)
    return checksum


def of_files(files: Files) -> int:
    def build(folder: Path) -> None:
        checksum = 0
        with bar("reading", len(files.paths), unit="file") as progress:
            for start in range(0, len(files.paths), _FILES_AT_ONCE):
                read_ahead(paths := files.paths[start : start + _FILES_AT_ONCE])
                for path in paths:
                    checksum = _extended(checksum, path)
                progress.update(len(paths))
        write_atomically(folder / "checksum", b"%d" % checksum)

    return int((cached("checksum", files, build) / "checksum").read_bytes())


def _extended(checksum: int, path: str) -> int:
    try:
        handle = os.open(path, os.O_RDONLY)
        try:
            while block := os.read(handle, _BLOCK):
                checksum = zlib.crc32(block, checksum)
        finally:
            os.close(handle)
    except OSError:
        pass  # decoding will report it, with all the others
    return checksum
