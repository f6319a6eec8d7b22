"""The files under a DATA path, listed once for all the readers."""

import errno
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

from foveal.errors import FovealError
from foveal.saving import CHECKPOINT_FILE

T = TypeVar("T")

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__"}
NOTES = {"", ".txt", ".md", ".rst", ".pdf", ".html", ".doc", ".docx", ".rtf", ".url"}


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def split_named(name: str) -> str | None:
    """The split that a folder, file or table cell of this name stands for."""
    return next((split for split, names in _SPLIT_NAMES.items() if name.strip().lower() in names), None)


def _split_folders(names: Iterable[str]) -> dict[str, str]:
    """The split of each of the most names that differ only by one: train and val, or seg_train and seg_test."""
    families: dict[tuple[str, ...], dict[str, str]] = {(): {}}
    for name in names:
        words = re.findall(r"[a-z]+|[^\Wa-z_]+", name.lower())
        for i, word in enumerate(words):
            if split := split_named(word):
                families.setdefault((*words[:i], *words[i + 1 :]), {})[name] = split
    return max((named for rest, named in families.items() if not rest or len(named) > 1), key=len)


def _holds_runs(folder: Path) -> bool:
    """`foveal train .` puts its results among the data."""
    return os.path.isfile(folder / CHECKPOINT_FILE) or (
        folder.name == "runs" and any(folder.glob(f"*/{CHECKPOINT_FILE}"))
    )


def walk(
    folder: str | Path, report: Callable[[FovealError], None] | None = None, _above: frozenset[str] = frozenset()
) -> Iterator[str]:
    """Paths under `folder` in sorted order, without hidden files, systems' litter and runs. Folders end in "/".

    A folder that cannot be listed is an error; with `report`, that gets the error and the walk goes on.
    """
    real = os.path.realpath(folder)
    try:
        if real in _above:
            raise OSError(errno.ELOOP, "it is a link to a folder that contains it")
        with os.scandir(folder) as entries:
            names = sorted((entry.name, entry.is_dir()) for entry in entries)
    except OSError as error:
        fault = FovealError(f"{folder}: {error.strerror}")
        if report is None:
            raise fault from None
        report(fault)
        return
    for name, is_folder in names:
        if name.startswith((".", "~$")) or name.lower() in _LITTER or (is_folder and _holds_runs(Path(folder, name))):
            continue
        yield name + "/" * is_folder
        if is_folder:
            yield from (f"{name}/{inner}" for inner in walk(os.path.join(folder, name), report, _above | {real}))


@dataclass(frozen=True)
class Source:
    """`entries` are relative to `root`. Where DATA is a single file, it is the only entry and `is_file` is set.

    `confined` is the folder that an archive was unpacked into: nothing read from it may lead outside.
    """

    root: Path
    entries: list[str]
    is_file: bool = False
    confined: Path | None = None

    @classmethod
    def at(cls, path: Path, confined: Path | None = None) -> Self:
        if path.is_dir():
            return cls(path, list(walk(path)), confined=confined)
        return cls(path.parent, [path.name], is_file=True)

    def files(self, suffixes: Container[str], *, deep: bool = False) -> list[str]:
        """Those with one of the lower-case suffixes, in this folder or, if `deep`, anywhere under it."""
        entries = self.entries if deep else self._levels[0]
        return [entry for entry in entries if entry[-1] != "/" and suffix_of(entry) in suffixes]

    @cached_property
    def _levels(self) -> tuple[list[str], dict[str, list[str]]]:
        here: list[str] = []
        below: dict[str, list[str]] = {}
        for entry in self.entries:
            name, slash, rest = entry.partition("/")
            if not slash:
                here.append(name)
            elif rest:
                below[name].append(rest)
            else:
                below[name] = []
        return here, below

    @cached_property
    def folders(self) -> dict[str, Self]:
        return {name: replace(self, root=self.root / name, entries=rest) for name, rest in self._levels[1].items()}

    def unwrapped(self) -> list[Self]:
        """This folder and those that it merely wraps, innermost first."""
        if len(self.folders) == 1 and all(suffix_of(name) in NOTES for name in self._levels[0]):
            return [*next(iter(self.folders.values())).unwrapped(), self]
        return [self]

    def by_split(self, read: Callable[[Self], T | None]) -> dict[str, T]:
        """`read` applied to each of the train, validation and test folders, or without those to this one."""
        named = _split_folders(self.folders)
        # One such folder among several others is a class: Quick, Draw! has a "train".
        if len(named) < min(2, len(self.folders)) or not named:
            found = {"train": read(self)}
        elif len(set(named.values())) < len(named):
            raise FovealError(f"{self.root} has two folders for one split, among {', '.join(named)}")
        else:
            found = {split: read(self.folders[name].unwrapped()[0]) for name, split in named.items()}
            found = {split: found[split] or read(self.folders[name]) for name, split in named.items()}
            if any(found.values()):
                _say_ignored([name for name in self.folders if not found.get(named.get(name, ""))], self.root)
        return {split: part for split, part in found.items() if part is not None}


def _say_ignored(folders: list[str], root: Path) -> None:
    from foveal.progress import warn  # prediction walks folders too, and need not load the progress bars

    if folders:
        warn(f"{root}: ignoring {', '.join(folders)}, which is no split of labelled samples")
