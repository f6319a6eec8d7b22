"""Unpacking zip and tar archives into the cache."""

import errno
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Self

from foveal.data.cache import cached
from foveal.data.files import Files
from foveal.errors import FovealError
from foveal.progress import warn

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

MAX_EXPANSION = 200  # times the archive's own size
ALWAYS_ALLOWED = 256 << 20
ENTRY_COST = 4096  # even an empty file takes a block
_FAULTS_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EIO)


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(SUFFIXES)


def unpacked(archive: Path) -> Path:
    return cached("archive", Files([archive.resolve()]), lambda folder: unpack(archive, folder))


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
            _untar(archive, folder, spend)
    except FovealError:
        raise
    except Exception as error:  # a damaged archive can raise anything, OSError too
        if isinstance(error, OSError) and error.errno in _FAULTS_OF_THE_DISK:
            raise
        cause = str(error).partition("\n")[0].rstrip(":") or "it is cut short"
        raise FovealError(f"{archive} cannot be unpacked: {cause}") from None


class _WholeHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the end of the archive, and drops the rest without a word."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]  # a block of zeros, which is the true end
            raise
        except tarfile.HeaderError:
            raise tarfile.ReadError("it is cut short or damaged") from None


def _untar(archive: Path, folder: Path, spend: Callable[[int], None]) -> None:
    links = []
    with tarfile.open(archive, tarinfo=_WholeHeader) as tarred:
        for member in tarred:
            spend(max(member.size, 0))
            if member.isfile() or member.isdir():
                tarred.extract(member, folder, set_attrs=False, filter="data")
            else:
                links.append(member.name)
        while tarred.fileobj and (padding := tarred.fileobj.read(1 << 20)):  # gzip checks its sum only at the very end
            spend(len(padding))
    if links:
        warn(f"{archive}: ignoring {len(links):,} links, such as {links[0]}; unpack it yourself to use them")


def _as_written(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without the flag that says so, and old Windows tools write backslashes."""
    name = entry.filename.replace("\\", "/")
    try:
        return name if entry.flag_bits & 0x800 else name.encode("cp437").decode()
    except UnicodeError:
        return name
