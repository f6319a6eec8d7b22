"""Decoded data, kept on disk for as long as its source files stay the same.

ROOT/FAMILY/ENTRY holds `contents` and the names of a few of its sources. A family is all that is built in one way.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fcntl import LOCK_EX, LOCK_NB, flock
from pathlib import Path
from typing import IO

from foveal.data.files import Files
from foveal.errors import FovealError
from foveal.progress import say

CACHE_VERSION = 3
KEPT_UNUSED = 30 * 24 * 3600  # seconds
WITNESSES = 16  # how many of its sources an entry names
_DIGITS = 24


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "foveal")
    return Path(os.environ.get("FOVEAL_CACHE") or default).expanduser()


def cached(what: str, files: Files, build: Callable[[Path], None], *, resumes: bool = False) -> Path:
    """The folder that `build` filled from these files. `what` names the contents and every setting they depend on.

    An entry appears by renaming, so it is whole or absent. Of several processes that want it, one builds and the
    others wait. A `build` that `resumes` gets the folder as an interrupted one left it; any other gets it empty.
    """
    family = cache_root() / _name(f"{CACHE_VERSION} {what}".encode(errors="backslashreplace"))
    entry = family / _name(family.name.encode() + files.state)
    if entry.is_dir():
        with suppress(OSError):  # the cache may be read-only
            os.utime(entry)
        return entry / "contents"
    try:
        with _claimed(entry) as partial:
            if not entry.is_dir():
                _build(partial, files, build, resumes)
                _publish(partial, entry)
    except OSError as error:
        if error.errno and not error.filename:  # a failed write does not say which disk is full
            error.filename = str(cache_root())
        raise
    _sweep(entry, files)
    return entry / "contents"


def _name(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()[:_DIGITS]


def _partial(entry: Path) -> Path:
    return entry.with_name(f"{entry.name[:_DIGITS]}.{os.uname().nodename}")  # a lock may not reach other machines


def _lock_file(entry: Path) -> IO[bytes]:
    """Never removed, since a process may be waiting on it. Sharing them among entries bounds their number."""
    (locks := cache_root() / "locks").mkdir(parents=True, exist_ok=True)
    return open(locks / entry.name[:4], "ab")


@contextmanager
def _claimed(entry: Path) -> Iterator[Path]:
    """A place to build the entry, which no other process is using."""
    with _lock_file(entry) as lock:
        partial = _partial(entry)
        try:
            flock(lock, LOCK_EX | LOCK_NB)
        except BlockingIOError:
            say("Waiting for another process, which is putting this data in the cache")
            flock(lock, LOCK_EX)
        except OSError:  # some network file systems have no locks
            partial = partial.with_name(f"{partial.name}.{os.getpid()}")
        yield partial


def _build(partial: Path, files: Files, build: Callable[[Path], None], resumes: bool) -> None:
    if not resumes:
        shutil.rmtree(partial, ignore_errors=True)
    (partial / "contents").mkdir(parents=True, exist_ok=True)
    try:
        witnesses = files.paths[:: len(files.paths) // WITNESSES + 1]
        (partial / "sources").write_bytes(os.fsencode("\0".join(witnesses)))
        build(partial / "contents")
    except BaseException as error:
        if not resumes or isinstance(error, FovealError):  # mending a bad file will make it another entry
            _drop(partial)
        raise


def _publish(partial: Path, entry: Path) -> None:
    try:
        partial.rename(entry)
    except OSError:
        if not entry.is_dir():
            raise
        _drop(partial)  # another machine got there first


def _sweep(newest: Path, files: Files) -> None:
    """Drops the entries that `newest` replaces, and any that have lain unused for long."""
    paths, pattern = set(files.paths), "[0-9a-f]" * _DIGITS
    for entry in list(cache_root().glob(f"{pattern}/{pattern}*")):
        with suppress(OSError):  # it is being built, or is another user's, or has just gone
            is_local = not entry.suffix or entry == _partial(entry)
            is_rival = is_local and entry.parent == newest.parent and entry != newest
            if time.time() - entry.stat().st_mtime > KEPT_UNUSED or (is_rival and _is_replaced(entry, paths)):
                with _lock_file(entry) as lock:
                    if entry.suffix:  # a partial one
                        flock(lock, LOCK_EX | LOCK_NB)
                    _drop(entry)


def _is_replaced(entry: Path, paths: set[str]) -> bool:
    """Whether it came from an earlier state of these files: most of its own are among them, or have been removed."""
    witnesses = os.fsdecode((entry / "sources").read_bytes()).split("\0")
    elsewhere = [path for path in witnesses if path not in paths and os.path.exists(path)]
    return not paths.isdisjoint(witnesses) and 2 * len(elsewhere) < len(witnesses)


def _drop(entry: Path) -> None:
    """Renamed first, so that half of one is never taken for a whole."""
    with suppress(OSError):
        shutil.rmtree(entry.rename(entry.with_name(f"{entry.name}.dropped-{os.getpid()}")))
