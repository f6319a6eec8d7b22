"""Finding the samples that are exact copies of each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foveal.data import checksums
from foveal.data.dataset import Rows, Samples, Split
from foveal.data.files import Files
from foveal.data.pictures import PictureArray, PictureFiles, PictureList
from foveal.data.sketches.store import DrawingStore


def originals(digests: checksums.Digests) -> Rows:
    """For each sample, the place of the first that is identical."""
    _, firsts, kinds = np.unique(digests, return_index=True, return_inverse=True)
    return firsts[kinds]


def digests_of(split: Split | None) -> checksums.Digests:
    """One for each of the rows, or none if they are not compared."""
    stored = None if split is None else _digests(split.samples)
    return np.empty(0, np.uint64) if split is None or stored is None else stored[split.rows]


def _digests(samples: Samples) -> checksums.Digests | None:
    """Records that share a file are not compared, since they come in tens of millions."""
    if isinstance(samples, PictureFiles):
        return checksums.of_each_file(samples.files)
    if isinstance(samples, PictureList):
        return checksums.of_each_array(samples.pictures)
    if isinstance(samples, PictureArray) and samples.known_checksum is None:
        return checksums.of_each_array(samples.pixels)
    if isinstance(samples, DrawingStore) and (np.diff([*samples.file_starts, len(samples)]) == 1).all():
        return checksums.of_each_file(Files(samples.files))
    return None


def joined(keys: NDArray[Any] | None, originals: Rows) -> Rows:
    """The groups that `keys` give, with any that share a copy made one."""
    if keys is None:
        return originals
    groups = np.unique(keys, return_inverse=True)[1]
    pairs, leaders = np.stack([groups, groups[originals]]), np.arange(groups.max() + 1)
    # Each round hangs a leader on a lesser one that it shares a copy with, and then halves the chains until flat.
    while ((ends := leaders[pairs])[0] != ends[1]).any():
        np.minimum.at(leaders, ends.max(0), ends.min(0))
        while (leaders != (above := leaders[leaders])).any():
            leaders = above
    return ends[0]
