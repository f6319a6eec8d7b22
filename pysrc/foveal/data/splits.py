"""Setting aside a validation split that shares no group with training."""

import os
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foveal.data.dataset import Dataset, Split
from foveal.data.pictures import PictureFiles
from foveal.errors import FovealError

SHARE = 0.1
ENOUGH = 1500  # samples; more would measure little better, and are better spent on training
ENOUGH_PER_CLASS = 20

# TRACK_FRAME, or CLASS_TRACK_FRAME, as in every edition of GTSRB and the folders that people copy out of them.
_SIGN_FRAME = re.compile(r"(?:\d{5}_)?(\d{5})_\d{5}\.\w+")


def with_validation(dataset: Dataset, pattern: str | None, seed: int, share: float | None = None) -> Dataset:
    """The data with a validation split: its own, or a share of each class that has samples to spare."""
    if "validation" in dataset.splits:
        return dataset
    train, classes = dataset.splits["train"], len(dataset.classes)
    if share is None:
        share = min(SHARE, max(ENOUGH, ENOUGH_PER_CLASS * classes) / len(train))
    counts, labels = train.counts(classes), train.labels[train.rows]
    wanted = np.minimum(np.ceil(counts * share), counts // 3).astype(np.int64)
    rng, groups = np.random.default_rng(seed), _groups(train, pattern)
    held = _choose_samples(labels, wanted, rng) if groups is None else _choose_groups(labels, groups, wanted, rng)
    if not held.any():
        return dataset
    parted = {"train": replace(train, rows=train.rows[~held]), "validation": replace(train, rows=train.rows[held])}
    return replace(dataset, splits=parted | {name: split for name, split in dataset.splits.items() if name != "train"})


def _groups(split: Split, pattern: str | None) -> NDArray[Any] | None:
    """A key for each row, or None where the samples are independent."""
    if pattern is None and split.groups is not None:
        return split.groups[split.rows]
    if pattern is None and not isinstance(split.samples, PictureFiles):
        return None
    names = [os.path.basename(split.samples.name(row)) for row in split.rows.tolist()]
    try:
        matches = list(map(_SIGN_FRAME.fullmatch if pattern is None else re.compile(pattern).search, names))
    except re.error as error:
        raise FovealError(f"the group pattern {pattern!r} is not a regular expression: {error}") from None
    if not any(matches):
        if pattern is None:
            return None
        raise FovealError(f"the group pattern {pattern!r} matches no file name, such as {names[0]}")
    # Track numbers start again in each class. A name that does not match is a group of its own.
    scopes = split.labels[split.rows].tolist() if pattern is None else [""] * len(names)
    keys = enumerate(zip(scopes, matches, strict=True))
    return np.array([f"{scope}/{match.groups() or match[0]}" if match else str(i) for i, (scope, match) in keys])


def _choose_samples(
    labels: NDArray[np.int32], wanted: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.bool_]:
    held = np.zeros(len(labels), bool)
    by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=len(wanted))))
    for rows, count in zip(by_class, wanted, strict=False):
        held[rng.choice(rows, count, replace=False)] = True
    return held


def _choose_groups(
    labels: NDArray[np.int32], keys: NDArray[Any], wanted: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Whole groups, at random, while one of their classes is short.

    A class with few groups needs each of them, since no other shows it in those conditions. So a class gives more
    than a tenth of itself only if the others cannot make up half of what is wanted.
    """
    groups = np.unique(keys, return_inverse=True)[1]
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    sizes, taken = np.bincount(labels, minlength=len(wanted)), np.zeros_like(wanted)
    held = np.zeros(len(labels), bool)
    for most in (np.maximum(wanted, sizes // 10), sizes // 3):
        for group in rng.permutation(len(members)):
            rows = members[group]
            classes, counts = np.unique(labels[rows], return_counts=True)
            short = (taken[classes] == 0) & (wanted[classes] > 0) | (taken[classes] + counts / 2 <= wanted[classes])
            if short.any() and not held[rows[0]] and (taken[classes] + counts <= most[classes]).all():
                held[rows] = True
                taken[classes] += counts
        if 2 * taken.sum() >= wanted.sum():
            break
    return held
