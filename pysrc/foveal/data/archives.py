"""Unpacking zip and tar archives into the cache."""

import lzma
import tarfile
import zipfile
import zlib
from pathlib import Path

from foveal.data.cache import cached
from foveal.errors import FovealError

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

MAX_EXPANSION = 200  # times the archive's own size
ALWAYS_ALLOWED = 256 << 20
ENTRY_COST = 4096  # even an empty file takes a block


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(SUFFIXES)


def unpacked(archive: Path) -> Path:
    return cached("archive", [archive.resolve()], lambda folder: unpack(archive, folder))


def unpack(archive: Path, folder: Path) -> None:
    """The archive's ordinary files. Links are left out, and nothing is written outside `folder`."""
    room = max(ALWAYS_ALLOWED, MAX_EXPANSION * archive.stat().st_size)

    def spend(size: int) -> None:
        nonlocal room
        room -= size + ENTRY_COST
        if room < 0:
            raise FovealError(f"{archive} expands to over {MAX_EXPANSION} times its size; unpack it yourself to use it")

    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for entry in zipped.infolist():
                    spend(entry.file_size)
                    entry.filename = _as_written(entry)
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tarred:
                for member in tarred:
                    spend(member.size)
                    if member.isfile() or member.isdir():
                        tarred.extract(member, folder, set_attrs=False, filter="data")
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RuntimeError) as error:
        raise FovealError(f"{archive} cannot be unpacked: {str(error).splitlines()[0].rstrip(':')}") from None


def _as_written(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without the flag that says so, and old Windows tools write backslashes."""
    name = entry.filename.replace("\\", "/")
    try:
        return name if entry.flag_bits & 0x800 else name.encode("cp437").decode()
    except UnicodeError:
        return name
