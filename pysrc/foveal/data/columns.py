"""Flat arrays in files that only grow, so that an interrupted build can go on from its last mark."""

import os
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from foveal.saving import write_atomically

MARK_EVERY = 2.0  # seconds
_INDEX = "index.json"


class _Index[N](msgspec.Struct):
    notes: N
    sizes: dict[str, int]
    checksums: dict[str, int]


def _read_index[N](folder: Path, notes: type[N]) -> _Index[N]:
    return msgspec.json.decode((folder / _INDEX).read_bytes(), type=_Index[notes])  # type: ignore[valid-type]


class Writer[N]:
    """`notes` are the builder's own record of how far it has come, and are saved with each mark.

    The files are written, not mapped: a full disk then raises an error where a mapping would crash the process.
    """

    def __init__(self, folder: Path, files: dict[str, IO[bytes]], index: _Index[N]) -> None:
        self.notes, self._folder, self._files, self._index = index.notes, folder, files, index
        self._marked = time.monotonic()

    def append(self, **columns: NDArray[Any]) -> None:
        for name, values in columns.items():
            content = values.ravel().data
            self._index.sizes[name] += self._files[name].write(content)
            self._index.checksums[name] = zlib.crc32(content, self._index.checksums[name])

    def mark(self, *, now: bool = False) -> None:
        """Says that the notes agree with the columns, so that a later build could go on from here."""
        if now or time.monotonic() - self._marked >= MARK_EVERY:
            for file in self._files.values():
                file.flush()
                os.fsync(file.fileno())
            write_atomically(self._folder / _INDEX, msgspec.json.encode(self._index))
            self._marked = time.monotonic()


@contextmanager
def writing[N](folder: Path, names: Iterable[str], notes: type[N]) -> Iterator[Writer[N]]:
    """The named columns as they were at the last mark, or else empty and with new `notes`."""
    zeros = dict.fromkeys(names, 0)
    index = _read_index(folder, notes) if (folder / _INDEX).exists() else _Index(notes(), zeros, zeros.copy())
    with ExitStack() as stack:
        files: dict[str, IO[bytes]] = {name: stack.enter_context(open(folder / name, "ab")) for name in zeros}
        for name, file in files.items():
            file.truncate(index.sizes[name])
        yield (writer := Writer(folder, files, index))
        writer.mark(now=True)


class Columns[N]:
    """What a `Writer` finished."""

    def __init__(self, folder: Path, notes: type[N]) -> None:
        self._folder, self._index = folder, _read_index(folder, notes)
        self.notes = self._index.notes
        self.checksum = zlib.crc32(msgspec.json.encode(self._index.checksums))

    def mapped(self, name: str, dtype: DTypeLike) -> NDArray[Any]:
        if not self._index.sizes[name]:
            return np.empty(0, dtype)
        return np.asarray(np.memmap(self._folder / name, dtype, "r"))
