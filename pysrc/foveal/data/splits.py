"""Setting aside a validation split that shares no group with training, and no copy of a sample."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from foveal.data import copies
from foveal.data.checksums import Digests
from foveal.data.dataset import Dataset, Rows, Split, places_of_each
from foveal.data.gtsrb import SIGN_FRAME
from foveal.data.pictures import PictureFiles
from foveal.errors import FovealError

SHARE = 0.1
ENOUGH = 1500  # samples; more would measure little better, and are better spent on training
ENOUGH_PER_CLASS = 20

type Mask = NDArray[np.bool_]


class Seen(NamedTuple):
    """The samples that a model, or any that it started from, has learnt; and those that it was validated on."""

    learnt: Digests = np.empty(0, np.uint64)
    held: Digests = np.empty(0, np.uint64)

    def after(self, dataset: Dataset) -> Self:
        """Once it has trained on this too."""
        learnt, held = (copies.digests_of(dataset.splits.get(name)) for name in ("train", "validation"))
        return type(self)(np.union1d(self.learnt, learnt), held)


def with_validation(
    dataset: Dataset, pattern: str | None, seed: int, share: float | None = None, seen: Seen | None = None
) -> Dataset:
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
    if held.any() and len(digests := copies.digests_of(train)):
        # Choosing again only when copies were parted leaves every sound split as it is.
        if (held != held[originals := copies.originals(digests)]).any():
            held = _choose_groups(labels, copies.joined(groups, originals), wanted, rng)
        if seen and (learnt := np.isin(digests, seen.learnt)).any():
            held = _unlearnt(held, learnt, np.isin(digests, seen.held), copies.joined(groups, originals), labels)
    if not held.any():
        return dataset
    parted = {"train": replace(train, rows=train.rows[~held]), "validation": replace(train, rows=train.rows[held])}
    return replace(dataset, splits=parted | {name: split for name, split in dataset.splits.items() if name != "train"})


def _unlearnt(chosen: Mask, learnt: Mask, held_before: Mask, groups: Rows, labels: NDArray[np.int32]) -> Mask:
    """In place of the chosen samples that a model has learnt, those that it was validated on."""
    is_fresh = ~np.isin(groups, groups[learnt])
    held = is_fresh & (chosen | np.isin(groups, groups[held_before]))
    return held if np.isin(labels, labels[~held]).all() else is_fresh & chosen  # no class may give up all that it has


def _groups(split: Split, pattern: str | None) -> NDArray[Any] | None:
    """A key for each row, or None where the samples are independent."""
    if pattern is not None:
        return _matching(split, pattern)
    if split.groups is not None:
        return split.groups[split.rows]
    return _tracks(split, split.samples.paths) if isinstance(split.samples, PictureFiles) else None


def _matching(split: Split, pattern: str) -> NDArray[Any]:
    names = [os.path.basename(split.samples.name(row)) for row in split.rows.tolist()]
    try:
        matches = list(map(re.compile(pattern).search, names))
    except re.error as error:
        raise FovealError(f"the group pattern {pattern!r} is not a regular expression: {error}") from None
    if not any(matches):
        raise FovealError(f"the group pattern {pattern!r} matches no file name, such as {names[0]}")
    # A name that does not match is a group of its own.
    return np.array([f"/{match.groups() or match[0]}" if match else str(i) for i, match in enumerate(matches)])


def _tracks(split: Split, paths: Sequence[str]) -> NDArray[Any] | None:
    """Signs' tracks. Only one file is examined of those whose paths differ in just the frame's number."""
    firsts: dict[str, int] = {}
    leaders = np.array([firsts.setdefault(path.rpartition("_")[0], row) for row, path in enumerate(paths)])
    matches = {row: SIGN_FRAME.match(paths[row].rpartition("/")[2]) for row in firsts.values()}
    # Track numbers start again in each class.
    names = {row: f"{split.labels[row]}/{match[1]}" for row, match in matches.items() if match}
    if not names:
        return None
    tracks = np.full(len(paths), -1)
    tracks[list(names)] = np.unique(list(names.values()), return_inverse=True)[1]
    return np.where(tracks[leaders] < 0, len(names) + np.arange(len(paths)), tracks[leaders])[split.rows]


def _choose_samples(labels: NDArray[np.int32], wanted: NDArray[np.int64], rng: np.random.Generator) -> Mask:
    held = np.zeros(len(labels), bool)
    for rows, count in zip(places_of_each(labels), wanted, strict=False):
        held[rng.choice(rows, count, replace=False)] = True
    return held


def _choose_groups(
    labels: NDArray[np.int32], keys: NDArray[Any], wanted: NDArray[np.int64], rng: np.random.Generator
) -> Mask:
    """Whole groups, at random, while one of their classes is short.

    A class with few groups needs each of them, since no other shows it in those conditions. So a class gives more
    than a tenth of itself only if the others cannot make up half of what is wanted.
    """
    groups = np.unique(keys, return_inverse=True)[1]
    members: list[list[tuple[int, int]]] = [[] for _ in range(groups.max() + 1)]  # each class, and its count
    pairs, counts = np.unique(groups * len(wanted) + labels, return_counts=True)
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        members[pair // len(wanted)].append((pair % len(wanted), count))

    sizes, needs, taken = np.bincount(labels, minlength=len(wanted)), wanted.tolist(), [0] * len(wanted)
    held = np.zeros(len(members), bool)
    for most in (np.maximum(wanted, sizes // 10).tolist(), (sizes // 3).tolist()):
        for group in rng.permutation(len(members)).tolist():
            is_short = any(taken[c] == 0 < needs[c] or taken[c] + count / 2 <= needs[c] for c, count in members[group])
            if is_short and not held[group] and all(taken[c] + count <= most[c] for c, count in members[group]):
                held[group] = True
                for c, count in members[group]:
                    taken[c] += count
        if 2 * sum(taken) >= sum(needs):
            break
    return held[groups]
