"""Which reader a file of strokes needs, and which word its name stands for."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from foveal.data.sketches import numpy_files, records
from foveal.data.sketches.records import Block, Record
from foveal.data.source import suffix_of
from foveal.drawings import Drawings

BITMAPS = ".npy"

# A browser saves gs://quickdraw_dataset/full/simplified/cat.ndjson as full_simplified_cat.ndjson.
_FILE_NAME = re.compile(
    r"(?:full_(?:raw|simplified|binary|numpy_bitmap)_|sketchrnn_)?(.*?)(?:\.full)?\.\w+?(?:\.gz)?",
    re.IGNORECASE | re.DOTALL,
)


def unlabelled(drawings: Drawings) -> Block:
    return Block(drawings, [Record()] * len(drawings))


def _read_svg(path: Path) -> Iterator[Block]:
    from foveal.data.sketches.svg import read_svg  # svgelements is slow to import

    yield unlabelled(read_svg(path))


def _read_sketch_rnn(path: Path) -> Iterator[Block]:
    for member in numpy_files.sketch_rnn_members(path):
        yield unlabelled(numpy_files.read_sketch_rnn(path, member))


READERS: dict[str, Callable[[Path], Iterator[Block]]] = {
    ".ndjson": records.read_ndjson,
    ".jsonl": records.read_ndjson,
    ".bin": records.read_binary,
    ".csv": records.read_kaggle,
    ".tsv": records.read_kaggle,
    ".npz": _read_sketch_rnn,
    ".json": records.read_json,
    ".svg": _read_svg,
}
_MAY_BE_GZIPPED = (".ndjson", ".jsonl", ".bin")


def format_of(name: str) -> str:
    """The file's lower-case suffix, or the one under .gz where its reader unpacks that."""
    suffix = suffix_of(name)
    return inner if suffix == ".gz" and (inner := suffix_of(name[:-3])) in _MAY_BE_GZIPPED else suffix


def read_blocks(path: Path) -> Iterator[Block]:
    return READERS[format_of(path.name)](path)


def word_of(path: Path) -> str:
    match = _FILE_NAME.fullmatch(path.name)
    return match[1] if match else path.name
