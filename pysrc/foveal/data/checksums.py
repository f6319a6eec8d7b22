"""Checksums of samples. They depend on contents alone, so data keeps its own when it is copied or moved."""

import hashlib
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

type Digests = NDArray[np.uint64]  # one for each sample; a CRC's 32 bits would make false copies among a million


def of_arrays(arrays: Iterable[NDArray[Any]]) -> int:
    checksum = 0
    for array in arrays:
        for piece in [array] if array.flags.c_contiguous else array:  # a strided one is not copied whole
            checksum = zlib.crc32(np.ravel(piece).data, checksum)
    return checksum


def of_each_array(arrays: Iterable[NDArray[Any]]) -> Digests:
    digests = (hashlib.sha256(array.tobytes()).digest()[:8] for array in arrays)
    return np.fromiter(map(int.from_bytes, digests), np.uint64)


def of_files(files: Files) -> int:
    return int((_read(files) / "checksum").read_bytes())


def of_each_file(files: Files) -> Digests:
    return np.fromfile(_read(files) / "digests", np.uint64)


def _read(files: Files) -> Path:
    """Every run needs the checksum of all its files, so the digest of each comes from the same reading."""

    def build(folder: Path) -> None:
        checksum, digests = 0, bytearray()
        with bar("reading", len(files.paths), unit="file") as progress:
            for start in range(0, len(files.paths), _FILES_AT_ONCE):
                read_ahead(paths := files.paths[start : start + _FILES_AT_ONCE])
                for path in paths:
                    checksum, digest = _extended(checksum, path)
                    digests += digest[:8]
                progress.update(len(paths))
        write_atomically(folder / "checksum", b"%d" % checksum)
        write_atomically(folder / "digests", bytes(digests))

    return cached("checksum", files, build)


def _extended(checksum: int, path: str) -> tuple[int, bytes]:
    """The checksum with this file added, and the file's own digest."""
    digest = hashlib.sha256()
    try:
        handle = os.open(path, os.O_RDONLY)
        try:
            while block := os.read(handle, _BLOCK):
                checksum = zlib.crc32(block, checksum)
                digest.update(block)
        finally:
            os.close(handle)
    except OSError:
        digest.update(os.fsencode(path))  # it is no other's copy, and decoding will report it
    return checksum, digest.digest()
