"""The files under a DATA path, listed once for all the readers."""

import errno
import os
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import merge
from itertools import chain, repeat
from pathlib import Path
from typing import Self

from foveal.errors import FovealError
from foveal.saving import CHECKPOINT_FILE

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
_EVALUATION = ("eval", "evaluation")  # people mean either of the held-out splits by these
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "lost+found"}
_ODD_STARTS = frozenset(".~" + "".join(name[0] + name[0].upper() for name in _LITTER))  # a quick first test
NOTES = {"", ".txt", ".md", ".rst", ".pdf", ".html", ".doc", ".docx", ".rtf", ".url"}


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def split_named(name: str) -> str | None:
    """The split that a folder, file or table cell of this name stands for."""
    return next((split for split, names in _SPLIT_NAMES.items() if name.strip().lower() in names), None)


def splits_mentioned(name: str) -> list[tuple[str, tuple[str, ...]]]:
    """Each split, or "eval", that is a word of a name such as seg_train, TestData or valset; and the other words."""
    spaced = re.sub(r"data|set|ima?g", r" \g<0> ", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    words = re.findall(r"[a-z]+|[^\Wa-z_]+", spaced)
    splits = ["eval" if word in _EVALUATION else split_named(word) for word in words]
    return [(split, (*words[:i], *words[i + 1 :])) for i, split in enumerate(splits) if split]


def split_folders(names: Iterable[str]) -> dict[str, str]:
    """The split of each of the most names that differ only by one: train and val, or seg_train and seg_test."""
    families: dict[tuple[str, ...], dict[str, str]] = {(): {}}
    for name in names:
        for split, rest in splits_mentioned(name):
            families.setdefault(rest, {})[name] = split
    found = max((named for rest, named in families.items() if not rest or len(named) > 1), key=len)
    spare = next((split for split in ("test", "validation") if split not in found.values()), None)
    return {name: meant for name, split in found.items() if (meant := spare if split == "eval" else split)}


def is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def _holds_runs(folder: Path) -> bool:
    """`foveal train .` puts its results among the data."""
    return os.path.isfile(folder / CHECKPOINT_FILE) or (
        folder.name == "runs" and any(folder.glob(f"*/{CHECKPOINT_FILE}"))
    )


def _listing(folder: str | Path, above: frozenset[str]) -> tuple[list[str], list[str], frozenset[str]]:
    """The files and the folders in one folder, sorted; and `above`, the folders that lead to it, with itself added."""
    real, files, folders = os.path.realpath(folder), list[str](), list[str]()
    try:
        if real in above:
            raise OSError(errno.ELOOP, "it is a link to a folder that contains it")
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name
                if name[0] not in _ODD_STARTS or not is_litter(name):
                    (folders if entry.is_dir() else files).append(name)
    except OSError as error:
        raise FovealError(f"{folder}: {error.strerror}") from None
    return sorted(files), sorted(name for name in folders if not _holds_runs(Path(folder, name))), above | {real}


def walk(
    folder: str | Path, report: Callable[[FovealError], None], _above: frozenset[str] = frozenset()
) -> Iterator[str]:
    """The files under `folder` in sorted order, without hidden files, systems' litter and runs.

    `report` gets the error for a folder that cannot be listed, and the walk goes on.
    """
    try:
        files, folders, above = _listing(folder, _above)
    except FovealError as error:
        report(error)
        return
    for name, is_folder in merge(zip(files, repeat(False)), zip(folders, repeat(True))):
        if is_folder:
            yield from (f"{name}/{inner}" for inner in walk(os.path.join(folder, name), report, above))
        else:
            yield name


@dataclass(frozen=True)
class Source:
    """A folder, with the `names` of its files. Where DATA is a single file, it is the only one and `is_file` is set.

    `confined` is the folder that an archive was unpacked into: nothing read from it may lead outside.
    """

    root: Path
    names: list[str]
    folders: dict[str, Self]
    is_file: bool = False
    confined: Path | None = None

    @classmethod
    def at(cls, path: Path, confined: Path | None = None, _above: frozenset[str] = frozenset()) -> Self:
        if not _above and not path.is_dir():
            return cls(path.parent, [path.name], {}, is_file=True)
        names, folders, above = _listing(path, _above)
        return cls(path, names, {name: cls.at(path / name, confined, above) for name in folders}, confined=confined)

    @cached_property
    def _by_suffix(self) -> dict[str, list[str]]:
        """So that a reader which finds none of its own files costs nothing for each of the others."""
        grouped = defaultdict[str, list[str]](list)
        for name in self.names:
            grouped[name[dot:].lower() if (dot := name.rfind(".")) > 0 else ""].append(name)
        return grouped

    def _lists(self, suffixes: Container[str]) -> list[list[str]]:
        return [names for suffix, names in self._by_suffix.items() if suffix in suffixes]

    def files(self, suffixes: Container[str], *, deep: bool = False, prefix: str = "") -> list[str]:
        """Those with one of the lower-case suffixes, in this folder or, if `deep`, anywhere under it."""
        found = [prefix + name for name in sorted(chain(*self._lists(suffixes)))]
        for name, folder in self.folders.items() if deep else ():
            found += folder.files(suffixes, deep=True, prefix=f"{prefix}{name}/")
        return found

    def count(self, suffixes: Container[str]) -> int:
        """Of the files anywhere under this folder."""
        return sum(map(len, self._lists(suffixes))) + sum(folder.count(suffixes) for folder in self.folders.values())

    @cached_property
    def suffixes(self) -> set[str]:
        """Of the files anywhere under this folder."""
        return set(self._by_suffix).union(*(folder.suffixes for folder in self.folders.values()))

    def unwrapped(self) -> list[Self]:
        """This folder and those that it merely wraps, innermost first."""
        if len(self.folders) == 1 and self._by_suffix.keys() <= NOTES:
            return [*next(iter(self.folders.values())).unwrapped(), self]
        return [self]

    def by_split[T](self, read: Callable[[Self], T | None]) -> dict[str, T]:
        """`read` applied to each of the train, validation and test folders, or without those to this one."""
        named = split_folders(self.folders)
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
