"""CSV files of picture paths and labels: one file, perhaps with a split column, or one for each split."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from foveal.classes import canonical
from foveal.data import tables
from foveal.data.dataset import Dataset, Part, ReadOptions, assemble
from foveal.data.pictures import PictureFiles
from foveal.data.pixels import picture_suffixes
from foveal.data.source import Source, split_folders, split_named, suffix_of
from foveal.errors import FovealError
from foveal.progress import warn

PATH = (
    *("path", "filepath", "imagepath", "filename", "file"),
    *("image", "imagename", "imagefile", "img", "picture", "imageid"),
)
LABEL = ("label", "class", "classname", "category", "classid", "labels", "target")
OPTIONAL = {"split": ("split", "set", "subset"), "group": ("group", "track")}
_SUBMISSION = re.compile(r"sample.?submission", re.IGNORECASE)  # Kaggle's, whose labels are dummies


class PathFinder:
    """Finds the file that a table means, though it was written on a system with other habits."""

    def __init__(self, source: Source, table: Path, folder: Path | None = None) -> None:
        """Paths are relative to `folder`, by default the table's own."""
        self.source, self.table, self.folder = source, table, os.path.join(folder or table.parent, "")

    @staticmethod
    def _loosely(path: str) -> str:
        return unicodedata.normalize("NFC", os.path.normpath(path)).casefold()

    @cached_property
    def _listed(self) -> dict[str, list[str]]:
        """Each picture under the source, by its whole path, and by its bare name with and without the suffix."""
        source = Source.at(self.source.root) if self.source.is_file else self.source
        listed = defaultdict(list)
        for entry in source.files(picture_suffixes(), deep=True):
            name = os.path.basename(entry)
            for key in {*map(self._loosely, (entry, name, os.path.splitext(name)[0]))}:
                listed[key].append(os.path.join(source.root, entry))
        return listed

    def find(self, cell: str, line: int) -> str:
        written = cell.replace("\\", "/")
        path = written if written.startswith("/") else self.folder + written
        confined = self.source.confined
        if confined and not Path(os.path.abspath(path)).is_relative_to(confined.absolute()):
            raise FovealError(f"{self.table.name}, line {line}: {cell} lies outside the archive")
        if os.path.isfile(path):
            return path
        alike = self._listed.get(self._loosely(written), [])
        if len(alike) != 1:
            cause = f"could be any of {len(alike)} files" if alike else "does not exist"
            raise FovealError(f"{self.table}, line {line}: {cell} {cause}")
        return alike[0]


def _names_a_picture(cell: str) -> bool:
    return suffix_of(cell.strip()) in picture_suffixes()


def _find(path: Path) -> tables.Table | None:
    opening = list(tables.first_rows(path))
    if table := tables.find_table(path, {"path": PATH, "label": LABEL}, OPTIONAL, opening):
        return table
    table = tables.find_bare_table(path, ("path", "label"), lambda row: _names_a_picture(row[0]), opening)
    if not table and any(_names_a_picture(cell) for _, _, cells in opening for cell in cells):
        warn(f"{path}: ignoring it, since it has no columns headed path and label")
    if table and table.unknown_headings:
        heading = table.unknown_headings[1].strip()
        if any(heading.lower() in names for names in OPTIONAL.values()):
            warn(f"{path}: ignoring it, since it has no label column")
            return None
        warn(f"{path}: taking the column {heading!r} for the labels")
    return table


def _one_spelling(labels: Sequence[str]) -> list[str]:
    """Typed words that differ only in case are one class, under its commonest spelling. Single letters stay apart."""
    keys = {label: canonical(label).casefold() for label, _ in reversed(Counter(labels).most_common())}
    commonest = {key: label for label, key in keys.items()}
    return [commonest[keys[label]] if len(label) > 1 else label for label in labels]


def _are_for_testing(paths: Iterable[str], source: Source) -> bool:
    """Whether they all lie in a test folder that has a training folder beside it."""
    folders = {split: os.path.normpath(source.root / name) for name, split in split_folders(source.folders).items()}
    return folders.keys() >= {"train", "test"} and all(Path(path).is_relative_to(folders["test"]) for path in paths)


class _Row(NamedTuple):
    path: str
    label: str
    group: str | None


def _add(row: _Row, split: str, rows: dict[str, dict[str, _Row]]) -> str | None:
    """Keeps one row for each picture, though a detector's table has one for each box. Returns why it cannot."""
    first = rows.setdefault(split, {}).setdefault(key := os.path.normpath(row.path), row)
    if first.label != row.label and len(set(map(canonical, _one_spelling([first.label, row.label])))) > 1:
        return f"is labelled both {first.label!r} and {row.label!r}, and a picture can have only one class"
    for other in ("validation", "test") if split == "train" else ("train",):
        if key in rows.get(other, ()):
            return f"is listed in both the {other} and the {split} split"
    return None


def read(source: Source, options: ReadOptions) -> Dataset | None:
    names = [name for name in source.files(tables.SUFFIXES) if source.is_file or not _SUBMISSION.search(name)]
    found = {name: table for name in names if (table := _find(source.root / name))}
    if not found:
        if source.is_file and source.files(tables.SUFFIXES):
            raise FovealError(f"{source.root / source.names[0]} needs a header that names a path and a label column")
        return None
    splits = {name: split_named(Path(name).stem.lower().removesuffix("_labels")) for name in found}
    if len(found) > 1 and not all(splits.values()):
        raise FovealError(f"{source.root} has several tables of labels; name one of {', '.join(found)}")

    rows: dict[str, dict[str, _Row]] = {}
    for name, table in found.items():
        finder = PathFinder(source, table.path)
        for line, row in table.rows(*table.positions):
            split = split_named(row["split"]) if "split" in row else splits[name] or "train"
            if split is None:
                raise FovealError(f"{table.path}, line {line}: {row['split']!r} is not train, validation or test")
            if clash := _add(_Row(finder.find(row["path"], line), row["label"], row.get("group")), split, rows):
                raise FovealError(f"{table.path}, line {line}: {row['path']} {clash}")
    if [*rows] == ["train"] and _are_for_testing(rows["train"], source):
        path = source.root / next(iter(found))
        warn(f"{path}: ignoring it, since it lists only test pictures; if its labels are true, give it as --test")
        return None
    parts = {}
    for split, cells in rows.items():
        paths, labels, groups = zip(*cells.values(), strict=True)
        parts[split] = Part.named(PictureFiles(paths), _one_spelling(labels), groups if all(groups) else None)
    return assemble("picture", "table of pictures", parts)
