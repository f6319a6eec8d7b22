"""Quick, Draw!'s files of strokes, read a block at a time so that their size never matters."""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from foveal.data import tables
from foveal.data.parallel import in_threads
from foveal.drawings import Drawings
from foveal.errors import FovealError
from foveal.kernels.strokes import ParseError, parse_drawing_lines, parse_drawing_records

BLOCK_BYTES = 1 << 18  # so that a block and its result stay in the processor's cache
BLOCK_ROWS = 1000
MAX_LINE_BYTES = 8 << 20
MAX_JSON_BYTES = 64 << 20

_LIST_OF_RECORDS = re.compile(rb"\s*\[\s*\{")
_TRUTHS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False, "": None}


class Record(msgspec.Struct, gc=False):
    """What a file says about a drawing. A drawing that it does not mark otherwise counts as recognised."""

    word: str | int | None = None
    key_id: str | int | None = None
    recognized: bool | None = True
    label: str | int | None = None  # as some files call the word


class Block(NamedTuple):
    drawings: Drawings
    records: Sequence[Record]


class _Line(Record, gc=False):
    drawing: int = 0  # what the parser leaves of it, so that a second "drawing" in the record is refused


_LINES = msgspec.json.Decoder(_Line, strict=False)


def read_ndjson(path: Path) -> Iterator[Block]:
    """Raw or simplified records, or bare drawings, one to a line."""
    with _opened(path) as file:
        try:
            yield from in_threads(_parse_piece, _pieces(file))
        except ParseError as error:
            raise FovealError(f"{path}, line {_line_at(file, error.position)}: {error}") from None


def _pieces(file: BufferedIOBase) -> Iterator[tuple[int, bytes]]:
    """Whole lines, about a block of them at a time, and where they start."""
    start = 0
    while text := file.read(BLOCK_BYTES) + file.readline(MAX_LINE_BYTES):
        yield start, text
        start += len(text)


def _parse_piece(piece: tuple[int, bytes]) -> Block:
    start, text = piece
    try:
        if not start and _LIST_OF_RECORDS.match(text):
            raise ParseError("expected a record to a line; a file that is one list of records must end in .json")
        if len(text) == BLOCK_BYTES + MAX_LINE_BYTES:
            raise ParseError(f"the line is longer than {MAX_LINE_BYTES >> 20} MB", len(text) - 1)
        return _parse_lines(text if start else text.replace(codecs.BOM_UTF8, b"   ", 1))
    except ParseError as error:
        raise ParseError(str(error), start + error.position) from None


def read_binary(path: Path) -> Iterator[Block]:
    with _opened(path) as file:
        start, data = 0, b""
        while more := file.read(BLOCK_BYTES):
            try:
                drawings, headers, length = parse_drawing_records(data := data + more)
            except ParseError as error:
                raise FovealError(f"{path}, byte {start + error.position}: {error}") from None
            fields = headers["key_id"].tolist(), headers["recognized"].tolist()
            yield Block(drawings, list(map(Record, [None] * len(headers), *fields)))
            start, data = start + length, data[length:]
        if data:
            raise FovealError(f"{path} is cut short in the record at byte {start}")


def read_json(path: Path) -> Iterator[Block]:
    """One drawing, one record or a list of records, laid out in any way; or ndjson under this name."""
    if path.stat().st_size > MAX_JSON_BYTES:
        raise FovealError(f"{path} is larger than {MAX_JSON_BYTES >> 20} MB; save it as .ndjson, a drawing to a line")
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if not text.strip():
        raise FovealError(f"{path} is empty")
    try:
        kind: Any = list[msgspec.Raw] if _LIST_OF_RECORDS.match(text) else msgspec.Raw
        decoded = msgspec.json.decode(text, type=kind)
        items = [bytes(item) for item in (decoded if isinstance(decoded, list) else [decoded])]
        yield _parse_lines(lines := b"\n".join(item.replace(b"\n", b" ") for item in items))
    except ParseError as error:
        before = lines[: error.position].split(b"\n")
        line = 1 + text.count(b"\n", 0, text.find(items[len(before) - 1]) + len(before[-1]))
        raise FovealError(f"{path}, line {line}: {error}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cause, _, byte = str(error).removesuffix(")").partition(" (byte ")
        if "trailing characters" not in cause:
            line = 1 + text.count(b"\n", 0, int(byte) if byte.isdecimal() else len(text.rstrip()))
            raise FovealError(f"{path}, line {line}: {cause}") from None
        yield from read_ndjson(path)


def find_kaggle_table(path: Path) -> tables.Table | None:
    optional = {"word": ("word", "label", "class"), "key_id": ("keyid",), "recognized": ("recognized", "recognised")}
    return tables.find_table(path, {"drawing": ("drawing",)}, optional)


def read_kaggle(path: Path) -> Iterator[Block]:
    """The doodle competition's CSV files. Those for testing have no words."""
    table = find_kaggle_table(path)
    if table is None:
        raise FovealError(f"{path} needs a header that names a drawing column")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))  # a long raw drawing is past the default
    rows = table.rows(*table.positions.keys() & {"drawing", "word"})
    while block := list(islice(rows, BLOCK_ROWS)):
        text = "\n".join([row["drawing"].replace("\n", " ") for _, row in block]).encode()
        try:
            drawings = parse_drawing_lines(text).drawings
        except ParseError as error:
            line, _ = block[text.count(b"\n", 0, error.position)]
            raise FovealError(f"{path}, line {line}: {error}") from None
        yield Block(drawings, [_kaggle_record(row, path, line) for line, row in block])


def _kaggle_record(row: dict[str, str], path: Path, line: int) -> Record:
    recognized, key = row.get("recognized", "").lower(), row.get("key_id")
    if recognized not in _TRUTHS:
        raise FovealError(f"{path}, line {line}: recognized must be True or False, not {row['recognized']!r}")
    return Record(row.get("word"), key and key.removesuffix(".0"), _TRUTHS[recognized])


def _parse_lines(text: bytes) -> Block:
    drawings, rest, _ = parse_drawing_lines(text)
    try:
        records = _LINES.decode_lines(rest.data)
        if len(records) == len(drawings):
            return Block(drawings, records)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        pass
    # Neither outcome says which line is at fault, so go through them one by one.
    position = 0
    for line, remainder in zip(text.split(b"\n"), rest.tobytes().split(b"\n"), strict=True):
        try:
            if remainder:
                _LINES.decode(remainder)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ParseError(str(error).partition(" (byte")[0], position) from None
        position += len(line) + 1
    raise AssertionError("lines that are each one record read as that many records")


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FovealError(f"{path} is damaged or is not gzipped: {error}") from None


def _line_at(file: BufferedIOBase, position: int) -> int:
    """Lines are counted only once one is at fault."""
    file.seek(0)
    sizes = (min(BLOCK_BYTES, position - start) for start in range(0, position, BLOCK_BYTES))
    return 1 + sum(file.read(size).count(b"\n") for size in sizes)
