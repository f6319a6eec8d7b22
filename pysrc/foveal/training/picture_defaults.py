"""A recipe to suit a data set of pictures."""

import math

import msgspec
import numpy as np

from foveal.data.dataset import Dataset, Split
from foveal.data.gtsrb import MIRROR_IMAGES
from foveal.data.pictures import readable
from foveal.kernels import PictureAugmentation
from foveal.training.recipe import Effort, Plan, Settings, chosen_count
from foveal.yaml_files import merged

EFFORTS = {
    "quick": Plan("small", 3, 25_000, 1_000_000),
    "standard": Plan("medium", 9, 60_000, 4_000_000),
    "best": Plan("medium", 40, 300_000, 20_000_000),
}
NETWORKS = ("tiny", "small", "medium")  # those that this recipe was made for

# Colour changes stay mild, because colour may be all that tells two classes apart.
AUGMENTATION = PictureAugmentation(
    rotation=12,
    scale=0.15,
    aspect=0.15,
    shear=0.1,
    shift=0.08,
    perspective=0.08,
    brightness=0.35,
    contrast=0.3,
    saturation=0.2,
    tint=0.05,
    gamma=0.3,
    blur=0.3,
    erase=0.15,
    colourless=0.6,
)

LONG_RUN = 150_000  # samples seen, from which a network has time to learn from harder ones
HARDER = {"scale": 0.2, "shift": 0.07, "erase": 0.0, "extreme": 0.3, "overlay": 0.5, "sharpen": 0.2}


def defaults(dataset: Dataset, effort: Effort, chosen: Settings) -> Settings:
    train, plan = dataset.splits["train"], EFFORTS[effort]
    epochs = chosen_count(chosen, "epochs") or plan.epochs_for(len(train))
    batch_size = chosen_count(chosen, "batch_size") or (128 if len(train) > 5000 else 64)
    steps = epochs * len(train) / batch_size
    settings = {
        "model": plan.model,
        "size": _suitable_size(train),
        "epochs": epochs,
        "batch_size": batch_size,
        "muon_rate": round(min(2.8 / steps**0.5, 0.15), 4),  # a short run must stride, and a long one may settle
        "learning_rate": 0.005,
        "momentum": 0.85,
        "weight_decay": 0.12,
        "label_smoothing": 0.3,  # calibration gives the confidence back
        "augmentation": msgspec.to_builtins(AUGMENTATION),
    }
    if epochs * len(train) < LONG_RUN or chosen.get("model", plan.model) not in NETWORKS:
        return settings
    known = set(dataset.classes.labels)
    mirror = {name: image for name, image in MIRROR_IMAGES.items() if {name, image} <= known}
    return merged(settings, {"augmentation": HARDER, "final_strength": 0.7, "distractors": 0.03, "mirror": mirror})


def _suitable_size(split: Split) -> int:
    sides = [math.prod(picture.shape[:2]) ** 0.5 for picture in readable(split.samples, split.spread(25))]
    side = np.median(sides or [32])
    return 16 if side <= 16 else 32 if side <= 64 else 48
