"""A recipe to suit a data set of sketches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foveal import kernels
from foveal.data.dataset import Dataset, Rows, Split
from foveal.data.pictures import readable
from foveal.data.sketches.store import DrawingStore
from foveal.training.recipe import Effort, Plan, Settings, chosen_count

MANY = 500  # drawings of each class, from which a network learns more by seeing new ones than by seeing them changed
MIRROR_SAMPLES = 20  # of each class
MIRROR_CLASSES = 400


class Setup(NamedTuple):
    plan: Plan
    size: int
    pen: float  # as a share of the size: a thin one shows more, and a thick one makes all pictures' pens look alike
    muon_rate: float
    learning_rate: float
    weight_decay: float


FOR_MANY = {
    "quick": Setup(Plan("doodle-small", 3, 100_000, 2_000_000), 32, 1 / 16, 0.05, 0.004, 0.1),
    "standard": Setup(Plan("doodle", 5, 300_000, 10_000_000), 48, 1 / 20, 0.03, 0.003, 0.05),
    "best": Setup(Plan("doodle-large", 16, 1_000_000, 100_000_000), 48, 1 / 20, 0.02, 0.002, 0.05),
}
FOR_FEW = {
    "quick": Setup(Plan("sketch", 6, 30_000, 200_000), 64, 3 / 128, 0.04, 0.006, 0.1),
    "standard": Setup(Plan("sketch", 15, 110_000, 600_000), 64, 3 / 128, 0.04, 0.006, 0.1),
    "best": Setup(Plan("sketch", 60, 400_000, 3_000_000), 64, 3 / 128, 0.025, 0.004, 0.1),
}

# At full strength, which a run reaches as it grows long enough to learn its samples by heart.
JITTER = {"drop": 0.05, "bend": 0.2, "stretch": 0.15, "shear": 0.15, "rotation": 12, "scale": 0.1, "shift": 0.04}
FULL_JITTER_EPOCHS = 30
MIRROR_EPOCHS = 8


def defaults(dataset: Dataset, effort: Effort, chosen: Settings) -> Settings:
    train = dataset.splits["train"]
    is_many = len(train) >= MANY * len(dataset.classes)
    setup = (FOR_MANY if is_many else FOR_FEW)[effort]
    if _is_coarse(train):
        setup = setup._replace(size=32, pen=3 / 64)
    epochs = chosen_count(chosen, "epochs") or setup.plan.epochs_for(len(train))
    size = chosen_count(chosen, "size") or setup.size
    strength = min((epochs - 1) / (FULL_JITTER_EPOCHS - 1), 1)
    mirror = epochs >= MIRROR_EPOCHS and survives_mirroring(train)
    jitter = {name: round(reach * strength, 4) for name, reach in JITTER.items()}
    return {
        "model": setup.plan.model,
        "epochs": epochs,
        "batch_size": 384 if len(train) > 100_000 else 128 if len(train) > 10_000 else 64,
        "muon_rate": setup.muon_rate,
        "learning_rate": setup.learning_rate,
        "weight_decay": setup.weight_decay,
        "warmup": 0.02 if is_many else 0.05,
        "label_smoothing": 0.05 if is_many else 0.1,
        "size": size,
        "pen": round(max(setup.pen * size, 1), 3),
        "margin": round(size * (1 / 32 + 0.03 * strength), 3),
        "augmentation": jitter | {"unfinished": 0.27, "mirror": 0.5 * mirror, "pen": round(0.08 + 0.12 * strength, 4)},
        "both_ways": mirror and not is_many,
    }


def _is_coarse(train: Split) -> bool:
    """Whether the samples are pictures about as small as Google's bitmaps."""
    if isinstance(train.samples, DrawingStore):
        return False
    sides = [max(picture.shape[:2]) for picture in readable(train.samples, train.spread(25))]
    return bool(sides and np.median(sides) <= 48)


def survives_mirroring(train: Split) -> bool:
    """Whether no class turns into another in a mirror, as left arrows and the letter b do.

    Each of a sample of the drawings is matched with the most alike of the others, both as it is and mirrored.
    """
    rows = np.sort(train.shuffled(0).first(MIRROR_SAMPLES).rows)
    labels = train.labels[rows]
    classes = int(labels.max()) + 1
    if classes > MIRROR_CLASSES or len(thumbnails := _thumbnails(train, rows)) < len(rows):
        return False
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
    return np.array([kernels.frame_ink(picture[None], 16, pen=2)[0] for picture in readable(split.samples, rows)])
