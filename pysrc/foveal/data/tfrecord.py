"""TFRecord files of `tf.train.Example` messages, without TensorFlow."""

import os
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import google_crc32c

from foveal import protos
from foveal.errors import FovealError

MAX_RECORD_BYTES = 256 * 2**20

type Features = dict[str, list[bytes] | list[float]]

_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")


def _checksum(content: bytes) -> int:
    """The format stores CRC-32C rotated and offset."""
    crc = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _record_length(file: BinaryIO, where: str) -> int:
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size:
        raise FovealError(f"{where}: the file is cut short")
    length, checksum = _HEADER.unpack(header)
    if checksum != _checksum(header[:8]):
        cause = "is compressed; unpack it first" if header.startswith(b"\x1f\x8b") else "is damaged, or not a TFRecord"
        raise FovealError(f"{where}: the file {cause}")
    if length > MAX_RECORD_BYTES:
        raise FovealError(f"{where}: a record is limited to {MAX_RECORD_BYTES // 2**20} MB")
    return length


class Record(NamedTuple):
    path: Path
    number: int
    offset: int

    def __str__(self) -> str:
        return f"{self.path}, record {self.number}"

    def read(self) -> Features:
        """Its bytes and floats by key. Integer features come out empty."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            content = file.read(_record_length(file, str(self)))
            if file.read(_FOOTER.size) != _FOOTER.pack(_checksum(content)):
                raise FovealError(f"{self}: the record is damaged")
        return {
            entry.key.decode(errors="replace"): list(entry.value.bytes_list.value or entry.value.float_list.value)
            for entry in protos.parse("Example", content, self).features.feature
        }


def records(path: Path) -> list[Record]:
    """Where each record starts. Only their headers are read."""
    found: list[Record] = []
    size = path.stat().st_size
    if not size:
        raise FovealError(f"{path} is empty")
    with path.open("rb", buffering=0) as file:
        while file.tell() < size:
            found.append(Record(path, len(found) + 1, file.tell()))
            if file.seek(_record_length(file, str(found[-1])) + _FOOTER.size, os.SEEK_CUR) > size:
                raise FovealError(f"{found[-1]}: the file is cut short")
    return found
