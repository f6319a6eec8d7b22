"""What every reader produces: labelled samples in splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from foveal.classes import Classes
from foveal.errors import FovealError
from foveal.progress import warn

type Kind = Literal["picture", "sketch", "mesh"]
type Rows = NDArray[np.int64]


class ReadOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Which of the data to use. `group` is a regular expression; file names that it matches alike stay together.

    `per_class` keeps the first samples of each class in each split, and `recognized_only` the drawings that
    Quick, Draw! recognised. `kind` says whether pictures are sketches, which is otherwise judged by their look.
    """

    classes: tuple[str | int, ...] | None = None
    group: str | None = None
    per_class: Annotated[int, msgspec.Meta(ge=1, le=10**12)] | None = None
    recognized_only: bool = False
    kind: Literal["picture", "sketch"] | None = None
    crop: bool = False  # to the box that GTSRB gives for each sign
    config: str | None = None  # a Visual Mesh config.yaml, in place of the data's own


class Samples(Protocol):
    """A store of one kind of input. It may be far larger than memory."""

    def __len__(self) -> int: ...

    def name(self, row: int) -> str:
        """Where a sample came from, for messages and for grouping."""

    def take(self, rows: Rows) -> Any:
        """Those samples as they were given, in a form that a predictor's `probabilities` accepts."""

    def checksum(self) -> int:
        """Of the contents of every sample, wherever they are kept."""


def places_of_each(labels: NDArray[Any]) -> list[Rows]:
    """For each label from 0 to the greatest, the places that hold it, in order."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


@dataclass(frozen=True)
class Split:
    """Some `rows` of a store. `labels` and `groups` have an entry for every sample in the store, so splits share them.

    Samples of one group, such as the frames of one sign, must not be parted between training and validation.
    """

    samples: Samples
    labels: NDArray[np.int32]
    rows: Rows
    groups: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def counts(self, classes: int) -> NDArray[np.int64]:
        return np.bincount(self.labels[self.rows], minlength=classes)

    def spread(self, count: int) -> Rows:
        """That many rows at even steps from the first to the last, with repeats if there are fewer."""
        return self.rows[np.linspace(0, len(self) - 1, count).astype(np.int64)]

    def shuffled(self, seed: int) -> Self:
        return replace(self, rows=np.random.default_rng(seed).permutation(self.rows))

    def first(self, per_class: int) -> Self:
        labels = self.labels[self.rows]
        firsts = [places[:per_class] for places in places_of_each(labels)]
        return replace(self, rows=self.rows[np.sort(np.concatenate(firsts))])


def describe_sizes(splits: Mapping[str, int]) -> str:
    """Undivided data is only called "train" for convenience, and may just as well be there to be scored."""
    if [*splits] == ["train"]:
        return f"{splits['train']:,} sample{'s' * (splits['train'] != 1)}"
    return ", ".join(f"{count:,} {name}" for name, count in splits.items())


@dataclass(frozen=True)
class Dataset:
    """`splits` has some of "train", "validation" and "test". Data that comes undivided is all "train"."""

    kind: Kind
    format: str
    classes: Classes
    splits: Mapping[str, Split]
    path: Path | None = None
    missing_test: str | None = None  # why test samples that are there cannot be scored

    def __str__(self) -> str:
        classes = f"{len(self.classes)} class{'es' * (len(self.classes) > 1)}; " if self.classes else ""
        return f"{self.format}: {classes}{describe_sizes({name: len(split) for name, split in self.splits.items()})}"

    @property
    def name(self) -> str:
        return str(self.path or "the data")

    def only(self, names: Sequence[object]) -> Self:
        """The samples of the named classes."""
        chosen = self.classes.choose(names, self.name)
        renumber = np.full(len(self.classes), -1, np.int32)
        renumber[chosen] = range(len(chosen))
        splits = {}
        for name, split in self.splits.items():
            labels = renumber[split.labels]
            if len(rows := split.rows[labels[split.rows] >= 0]):
                splits[name] = replace(split, labels=labels, rows=rows)
        return replace(self, classes=self.classes.take(chosen), splits=splits)

    def with_test(self, other: "Dataset") -> Self:
        """With the test split of `other`, or all of it, in place of this one's."""
        if other.missing_test:
            raise FovealError(other.missing_test)
        if "test" not in other.splits and len(other.splits) > 1:
            raise FovealError(f"{other.name} has several splits but none for testing; name one of its folders")
        split = other.splits.get("test") or next(iter(other.splits.values()))
        if (self.kind == "mesh") != (other.kind == "mesh"):
            raise FovealError(f"{other.name} holds {other.kind} data, unlike {self.name}")
        if self.kind != "mesh":  # a frame's labels are in its mask
            split = replace(split, labels=other.positions_in(self.classes, split, "the training data")[split.labels])
        return replace(self, splits={**self.splits, "test": split})

    def positions_in(self, classes: Classes, split: Split, owner: str) -> NDArray[np.int32]:
        """For each of this data's classes that `split` uses, its place in `classes`."""
        positions = np.full(len(self.classes), -1, np.int32)
        for index in np.flatnonzero(split.counts(len(self.classes))).tolist():
            try:
                positions[index] = classes.locate(self.classes, index, owner)
            except FovealError as error:
                raise FovealError(f"{self.name}: {error}") from None
        return positions


@dataclass(frozen=True)
class Part:
    """One split as a reader finds it: sample i belongs to class `names[labels[i]]`."""

    samples: Samples
    names: Sequence[object]
    labels: NDArray[Any]
    groups: NDArray[Any] | None = None

    @classmethod
    def named(cls, samples: Samples, names: Sequence[Any], groups: Sequence[Any] | None = None) -> Self:
        """From a class name, and perhaps a group name, for each sample."""
        distinct, labels = np.unique(names, return_inverse=True)
        return cls(samples, distinct.tolist(), labels, None if groups is None else np.asarray(groups))


def assemble(kind: Kind, format: str, parts: Mapping[str, Part]) -> Dataset:
    """Join splits whose classes are matched by name, so that one missing from a split shifts no other."""
    parts = {name: parts[name] for name in ("train", "validation", "test") if name in parts and len(parts[name].labels)}
    if not parts:
        raise FovealError("there are no samples")
    teachers = [parts["train"]] if "train" in parts else parts.values()
    classes = Classes.from_names(name for part in teachers for name in part.names)
    spellings = {label.casefold(): label for label in classes.labels}
    if twins := [label for label in classes.labels if len(label) > 1 and spellings[label.casefold()] != label]:
        warn(f"{twins[0]!r} and {spellings[twins[0].casefold()]!r} are two classes; if they are one, spell them alike")
    splits = {}
    for split, part in parts.items():
        positions = np.zeros(len(part.names), np.int32)
        for used in np.flatnonzero(np.bincount(part.labels)).tolist():
            positions[used] = classes.index(part.names[used], f"unlike the {split} split, the training split")
        splits[split] = Split(part.samples, positions[part.labels], np.arange(len(part.labels)), part.groups)
    return Dataset(kind, format, classes, splits)
