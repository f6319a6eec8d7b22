"""A recipe to suit a data set of sketches."""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from foveal import kernels
from foveal.data.dataset import Dataset, Rows, Split
from foveal.data.pictures import Pictures
from foveal.data.sketches.store import DrawingStore
from foveal.errors import FovealError
from foveal.training.recipe import Effort, Settings

MANY = 500  # drawings of each class, from which a network learns more by seeing new ones than by seeing them changed
MOST_EPOCHS = 200
MIRROR_SAMPLES = 20  # of each class
MIRROR_CLASSES = 400


class Plan(NamedTuple):
    """A run makes `epochs` passes, or as many as it takes to see from `fewest` to `most` samples."""

    model: str
    epochs: int
    fewest: int
    most: int


FOR_MANY = {
    "quick": Plan("doodle", 2, 100_000, 2_000_000),
    "standard": Plan("doodle", 4, 300_000, 10_000_000),
    "best": Plan("doodle-large", 16, 1_000_000, 100_000_000),
}
FOR_FEW = {
    "quick": Plan("sketch", 6, 30_000, 200_000),
    "standard": Plan("sketch", 15, 110_000, 600_000),
    "best": Plan("sketch", 60, 400_000, 3_000_000),
}
RATES_FOR_MANY = {
    "muon_rate": 0.05,
    "learning_rate": 0.004,
    "weight_decay": 0.1,
    "warmup": 0.02,
    "label_smoothing": 0.05,
}
RATES_FOR_FEW = {"muon_rate": 0.1, "learning_rate": 0.006, "weight_decay": 0.15, "warmup": 0.05, "label_smoothing": 0.1}

# At full strength, which a run reaches as it grows long enough to learn its samples by heart.
JITTER = {"drop": 0.05, "bend": 0.2, "stretch": 0.15, "shear": 0.15, "rotation": 12, "scale": 0.1, "shift": 0.04}
FULL_JITTER_EPOCHS = 30
MIRROR_EPOCHS = 8


def defaults(dataset: Dataset, effort: Effort, chosen: Settings) -> Settings:
    train = dataset.splits["train"]
    is_many = len(train) >= MANY * len(dataset.classes)
    plan = (FOR_MANY if is_many else FOR_FEW)[effort]
    samples = min(max(plan.epochs * len(train), plan.fewest), plan.most)
    epochs = _whole(chosen, "epochs") or min(max(round(samples / len(train)), 1), MOST_EPOCHS)
    size = _whole(chosen, "size") or (32 if is_many or _is_coarse(train) else 64)
    strength = min((epochs - 1) / (FULL_JITTER_EPOCHS - 1), 1)
    mirror = epochs >= MIRROR_EPOCHS and survives_mirroring(train)
    jitter = {name: round(reach * strength, 4) for name, reach in JITTER.items()}
    return {
        "model": plan.model,
        "epochs": epochs,
        "batch_size": 384 if len(train) > 100_000 else 128 if len(train) > 10_000 else 64,
        **(RATES_FOR_MANY if is_many else RATES_FOR_FEW),
        "size": size,
        # At 32 pixels this is a marker of 30 on a canvas of 512, so that no pen up to that hides anything.
        "pen": 2.0 if size <= 32 else 1.5,
        "margin": size * (1 / 32 + 0.03 * strength),
        "augmentation": jitter | {"unfinished": 0.27, "mirror": 0.5 * mirror, "pen": 0.08 + 0.12 * strength},
        "both_ways": mirror and not is_many,
    }


def _whole(chosen: Settings, name: str) -> int | None:
    """The user's value, unless it is one that the recipe is about to refuse."""
    value = chosen.get(name)
    return value if isinstance(value, int) and value > 0 else None


def _is_coarse(train: Split) -> bool:
    if isinstance(train.samples, DrawingStore):
        return False
    try:
        return max(cast(Pictures, train.samples).picture(int(train.rows[0])).shape[:2]) <= 48
    except FovealError:
        return False  # decoding will report it, with all the others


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
