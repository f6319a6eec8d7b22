"""Many files taken together: their state on disk, and fetching them from it."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from foveal.kernels.files import stat_files

READ_AHEAD_BYTES = 1 << 20  # of each file; the system's own read-ahead serves the rest of a long one


class Files:
    """Some files as they are now. `state` changes when any of them does, or the `notes` on them."""

    def __init__(self, paths: Iterable[str | Path], notes: object = None) -> None:
        here = os.path.join(os.getcwd(), "")
        self.paths = [path if path[:1] == "/" else here + path for path in map(str, paths)]
        listed = os.fsencode("\0".join([*self.paths, ""]))
        # Unlike the modification time, the change time cannot be put back by a copy or an archive.
        statuses = stat_files(listed)
        self.size = int(statuses[:, 0].sum())
        parts = listed, statuses.tobytes(), ascii(notes).encode()
        self.state = b"".join(hashlib.sha256(part).digest() for part in parts)


def read_ahead(paths: Iterable[str]) -> None:
    """Has the disk fetch these files together. One at a time, waiting for each costs far more than decoding it."""
    if not hasattr(os, "posix_fadvise"):  # macOS
        return
    for path in paths:
        try:
            handle = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                os.posix_fadvise(handle, 0, READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(handle)
        except OSError:
            continue  # whatever reads it will say why
