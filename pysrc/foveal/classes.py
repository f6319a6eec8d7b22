"""The classes of a data set or a model, and matching them by name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Self

import msgspec

from foveal.errors import FovealError


def canonical(name: object) -> str:
    """One spelling per name: macOS decomposes accents, spaces come in many kinds, and 007, 7.0 and 7e+00 are 7."""
    text = " ".join(unicodedata.normalize("NFC", str(name)).split())
    if re.fullmatch(r"[0-9](\.[0-9]+)?[eE]\+0[0-9]", text) and float(text).is_integer():  # as numpy.savetxt writes
        return str(int(float(text)))
    if not text.isprintable():  # the bytes of a file name that is not UTF-8 could be stored in no model
        text = text.encode(errors="backslashreplace").decode().replace("\\udc", "\\x")
    number = re.fullmatch(r"0*([0-9]+)(?:\.0+)?", text)
    return number[1] if number else text


def _is_number(name: str) -> bool:
    return re.fullmatch(r"[0-9]{1,18}", name) is not None


def _natural_order(name: str) -> tuple[list[tuple[int, str]], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [(len(part.lstrip("0")), part.lstrip("0")) if i % 2 else (0, part) for i, part in enumerate(parts)], name


class Classes(msgspec.Struct, frozen=True):
    """Labels in the order of a model's outputs. `numbers` holds the data's own class numbers, if it has any."""

    labels: tuple[str, ...]
    numbers: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.numbers is not None and len(self.numbers) != len(self.labels):
            raise FovealError("there must be one class number for each label")

    @classmethod
    def from_names(cls, names: Iterable[object]) -> Self:
        """The distinct names, in natural order: 2 comes before 10."""
        labels = tuple(sorted({canonical(name) for name in names}, key=_natural_order))
        return cls(labels, tuple(map(int, labels)) if all(map(_is_number, labels)) else None)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def ids(self) -> Sequence[int]:
        return self.numbers or range(len(self.labels))

    def find(self, name: object) -> int | None:
        """By label, else by class number, else by the one label that differs only in letter case."""
        text = canonical(name)
        if text in self.labels:
            return self.labels.index(text)
        if self.numbers and _is_number(text) and int(text) in self.numbers:
            return self.numbers.index(int(text))
        alike = [i for i, label in enumerate(self.labels) if label.casefold() == text.casefold()]
        return alike[0] if len(alike) == 1 else None

    def index(self, name: object, owner: str) -> int:
        found = self.find(name)
        if found is None:
            nearest = "".join(f"; did you mean {label!r}?" for label in get_close_matches(str(name), self.labels, 1))
            raise FovealError(f"{owner} has no class {str(name)!r}{nearest}")
        return found

    def choose(self, names: Iterable[object], owner: str) -> list[int]:
        """Where the named classes are, each once and in this order of outputs."""
        chosen = sorted({self.index(name, owner) for name in ([names] if isinstance(names, str) else names)})
        if not chosen:
            raise FovealError("choose at least one class")
        return chosen

    def take(self, indices: Sequence[int]) -> Self:
        numbers = tuple(self.numbers[i] for i in indices) if self.numbers else None
        return type(self)(tuple(self.labels[i] for i in indices), numbers)

    def match(self, other: "Classes", index: int) -> int | None:
        """Where class `index` of `other` is here. A bare number also matches a named class with that number."""
        found = self.find(other.labels[index])
        if found is None and other.numbers and str(other.numbers[index]) in self.labels:
            return self.labels.index(str(other.numbers[index]))
        return found

    def locate(self, other: "Classes", index: int, owner: str) -> int:
        """As `match`, for a class that must be here."""
        found = self.match(other, index)
        return self.index(other.labels[index], owner) if found is None else found
