"""CSV files as people save them: any common separator, any header case, blank rows, a title above the header."""

import codecs
import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from foveal.errors import FovealError

SUFFIXES = (".csv", ".tsv")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 30  # lines
MAX_LINE = 8 << 20  # characters

# What spreadsheets and data frames write in place of a value. "nan" and "NA" are left out, as they may be names.
_NO_VALUE = {"", "N/A", "n/a", "NaN", "<NA>", "#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}

type Columns = Mapping[str, Sequence[str]]
type Opening = Iterable[tuple[int, str, list[str]]]  # a line's number, a separator, and the cells that it gives


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


@dataclass(frozen=True)
class Table:
    """`positions` says where each column that was found is. Rows start after `skipped` lines."""

    path: Path
    separator: str
    skipped: int
    positions: dict[str, int]
    width: int
    unknown_headings: Sequence[str] = ()

    def rows(self, *required: str) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row that is not blank, with its line number. The `required` cells must be filled."""
        lines = islice(_lines(self.path), self.skipped, None)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if not "".join(cells).strip():
                    continue
                line = self.skipped + reader.line_num
                if "".join(cells[self.width :]).strip():
                    raise FovealError(f"{self.path}, line {line}: too many cells; quote any with a {self.separator!r}")
                row = {column: cells[i].strip() if i < len(cells) else "" for column, i in self.positions.items()}
                for column in required:
                    if row[column] in _NO_VALUE:
                        instead = row[column] and f"; its cell says {row[column]}"
                        raise FovealError(f"{self.path}, line {line}: the {column} is missing{instead}")
                yield line, row
        except csv.Error as error:
            raise FovealError(f"{self.path}, line {self.skipped + reader.line_num}: {error}") from None


def _open(path: Path, errors: str) -> TextIO:
    with open(path, "rb") as file:
        is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # from Excel and PowerShell
    return open(path, encoding="utf-16" if is_wide else "utf-8-sig", errors=errors, newline="")


def _lines(path: Path, errors: str = "strict") -> Iterator[str]:
    try:
        with _open(path, errors) as file:
            while line := file.readline(MAX_LINE):
                if len(line) == MAX_LINE:
                    raise FovealError(f"{path} has a line longer than {MAX_LINE >> 20} MB")
                yield line
    except UnicodeDecodeError:
        number = next((n for n, line in enumerate(_lines(path, "replace"), 1) if "\ufffd" in line), 1)
        raise FovealError(f"{path}, line {number}: this is not UTF-8 text; save it as CSV UTF-8") from None


def first_rows(path: Path) -> Opening:
    """The opening lines, each split in every way that might be meant. The file may be a stray, in any encoding."""
    for number, line in enumerate(islice(_lines(path, "replace"), HEADER_WITHIN)):
        for separator in SEPARATORS:
            yield number, separator, next(csv.reader([line[:4096]], delimiter=separator, skipinitialspace=True), [])


def find_table(
    path: Path, required: Columns, optional: Columns | None = None, opening: Opening | None = None
) -> Table | None:
    """The table under the first line that names every required column.

    Columns map to the headings that they may have, best first, in lower case and without spaces or punctuation.
    """
    for number, separator, cells in first_rows(path) if opening is None else opening:
        headings = [_plain(cell) for cell in cells]
        positions = {}
        for column, names in {**required, **(optional or {})}.items():
            if name := next((name for name in names if name in headings), None):
                positions[column] = headings.index(name)
        if positions.keys() >= required.keys():
            return Table(path, separator, number + 1, positions, len(cells))
    return None


def find_bare_table(
    path: Path, columns: Sequence[str], is_row: Callable[[list[str]], bool], opening: Opening
) -> Table | None:
    """A table of exactly these columns that has no known header, from the first line that passes `is_row`."""
    above: dict[str, list[str]] = {}
    for number, separator, cells in opening:
        if len(cells) == len(columns) and is_row(cells):
            positions = {column: i for i, column in enumerate(columns)}
            return Table(path, separator, number, positions, len(cells), above.get(separator, ()))
        if len(cells) == len(columns) and all(cells):
            above[separator] = cells
    return None
