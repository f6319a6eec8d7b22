"""A recipe to suit a data set of sketches."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from foveal import kernels
from foveal.data.dataset import Dataset, Rows, Split
from foveal.data.pictures import Pictures
from foveal.data.sketches.store import DrawingStore
from foveal.errors import FovealError
from foveal.training.recipe import Effort, Settings

MIRROR_SAMPLES = 20  # of each class
MIRROR_CLASSES = 400


def defaults(dataset: Dataset, effort: Effort, chosen: Settings) -> Settings:
    return {"model": "doodle", "epochs": 2}


def survives_mirroring(train: Split) -> bool:
    """Whether no class turns into another in a mirror, as left arrows and the letter b do.

    Each of a sample of the drawings is matched with the most alike of the others, both as it is and mirrored.
    """
    shuffled = Split(train.samples, train.labels, np.random.default_rng(0).permutation(train.rows))
    rows = np.sort(shuffled.first(MIRROR_SAMPLES).rows)
    labels = train.labels[rows]
    classes = int(labels.max()) + 1
    if classes > MIRROR_CLASSES:
        return False
    try:
        thumbnails = _thumbnails(train, rows)
    except FovealError:
        return False  # decoding will report the picture, with all the others
    thumbnails /= np.linalg.norm(thumbnails, axis=(1, 2), keepdims=True) + 1e-9
    known, drift = thumbnails.reshape(len(rows), -1), np.zeros((classes, classes))
    for sign, queries in ((-1, known), (1, thumbnails[:, :, ::-1].reshape(known.shape))):
        likeness = queries @ known.T
        np.fill_diagonal(likeness, -1)
        np.add.at(drift, (labels, labels[likeness.argmax(1)]), sign / np.bincount(labels)[labels])
    np.fill_diagonal(drift, 0)
    return bool(drift.max() < 0.5)


def _thumbnails(split: Split, rows: Rows) -> NDArray[np.float32]:
    if isinstance(split.samples, DrawingStore):
        return kernels.rasterize(split.samples.drawings, 16, pen=2, merge=True, indices=rows).astype(np.float32)
    pictures = (cast(Pictures, split.samples).picture(row)[None] for row in rows.tolist())
    return np.concatenate([kernels.frame_ink(picture, 16, pen=2) for picture in pictures])
