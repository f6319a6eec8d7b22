"""Decoded data, kept on disk for as long as its source files stay the same."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from fcntl import LOCK_EX, LOCK_NB, LOCK_SH, flock
from pathlib import Path

from foveal.saving import lockable

CACHE_VERSION = 1


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "foveal")
    return Path(os.environ.get("FOVEAL_CACHE") or default).expanduser()


def cached(what: str, files: Iterable[str | Path], build: Callable[[Path], None]) -> Path:
    """The folder that `build` filled from these files. `what` names the contents and every setting they depend on.

    An entry appears by renaming, so it is whole or absent, and processes can share the cache. It replaces those
    built from earlier states of the same files.
    """
    identity, state = (
        hashlib.sha256(f"{CACHE_VERSION} {what}\0{os.getcwd()}".encode(errors="replace")),
        hashlib.sha256(),
    )
    for file in files:
        status = os.stat(file)
        identity.update(b"\0" + os.fsencode(file))
        # Unlike the modification time, the change time cannot be put back by a copy or an archive.
        state.update(b"%d %d %d," % (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    family = cache_root() / identity.hexdigest()[:24]
    entry = family / state.hexdigest()[:24]
    if entry.is_dir():
        return entry

    with _scratch() as scratch:
        (partial := Path(scratch, "entry")).mkdir()
        build(partial)
        family.mkdir(exist_ok=True)
        try:
            partial.rename(entry)
        except OSError:
            if not entry.is_dir():  # otherwise another process got there first
                raise
    for stale in family.iterdir():
        if stale != entry:
            shutil.rmtree(stale, ignore_errors=True)
    return entry


@contextmanager
def _scratch() -> Iterator[str]:
    """Builders share a lock on their scratch space, so whatever one finds there when alone was left by a killed one."""
    space = cache_root() / f".partial-{os.uname().nodename}"  # a lock may not be seen from another machine
    with lockable(space) as handle:
        with suppress(OSError):  # another is building, or the file system has no locks
            flock(handle, LOCK_EX | LOCK_NB)
            for abandoned in space.iterdir():
                shutil.rmtree(abandoned, ignore_errors=True)
        with suppress(OSError):
            flock(handle, LOCK_SH)
        try:
            with tempfile.TemporaryDirectory(dir=space) as scratch:
                yield scratch
        except OSError as error:
            if error.errno and not error.filename:  # a failed write does not say which disk is full
                error.filename = str(cache_root())
            raise
