"""Asking the system about many files at once."""

import numpy as np
from numpy.typing import NDArray

from foveal.kernels import _native


def stat_files(paths: bytes) -> NDArray[np.int64]:
    """[N,5] for paths that each end in a zero byte: the size, then the seconds and nanoseconds of the modification
    time and of the change time. The row of a file that cannot be reached is all zeros.
    """
    starts = np.append(0, np.flatnonzero(np.frombuffer(paths, np.uint8) == 0) + 1)
    out = np.empty((len(starts) - 1, 5), np.int64)
    _native.stat_files(out, paths, starts)
    return out
