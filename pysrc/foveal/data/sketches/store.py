"""Files of drawings, parsed once into flat arrays in the cache and memory-mapped from there."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from foveal.classes import canonical
from foveal.data import checksums
from foveal.data.cache import cached
from foveal.data.columns import Columns, writing
from foveal.data.dataset import Part, ReadOptions, Rows
from foveal.data.files import Files
from foveal.data.pictures import PictureArray
from foveal.data.sketches.numpy_files import read_bitmaps
from foveal.data.sketches.records import Block
from foveal.drawings import Drawings
from foveal.errors import FovealError
from foveal.progress import bar

_COLUMNS = {"points": np.float32, "stroke_starts": np.int64, "drawing_starts": np.int64, "times": np.float32}
_COPY_ROWS = 1 << 14


class WordFile(NamedTuple):
    """`word` is what the file's name or folder says that its drawings show. A record's own word overrides it."""

    path: Path
    word: str


@dataclass(frozen=True)
class DrawingStore:
    """The drawings of file i start at row `file_starts[i]`."""

    drawings: Drawings
    files: Sequence[str] = ("drawings",)
    file_starts: Sequence[int] = (0,)
    known_checksum: int | None = None

    def __len__(self) -> int:
        return len(self.drawings)

    def name(self, row: int) -> str:
        file = int(np.searchsorted(self.file_starts, row, "right")) - 1
        return f"{self.files[file]}[{row - self.file_starts[file]}]"

    def take(self, rows: Rows) -> Drawings:
        return self.drawings[rows]

    def checksum(self) -> int:
        arrays = self.drawings.points, self.drawings.stroke_starts, self.drawings.drawing_starts
        return checksums.of_arrays(arrays) if self.known_checksum is None else self.known_checksum


class _Stored(msgspec.Struct):
    """What the files that have been read so far came to. `counts` has the samples of each word, by its number."""

    numbers: dict[str, int] = {}
    counts: list[int] = []
    file_starts: list[int] = []
    samples: int = 0
    strokes: int = 0
    points: int = 0


class _Chooser:
    """Numbers the words as they come, and applies the options early, so that unwanted drawings are never stored."""

    def __init__(self, options: ReadOptions, stored: _Stored) -> None:
        self.options, self.numbers, self.counts = options, stored.numbers, stored.counts
        self._names = options.classes and {canonical(name).casefold() for name in options.classes}

    def number(self, word: object) -> int:
        if (number := self.numbers.setdefault(canonical(word), len(self.numbers))) == len(self.counts):
            self.counts.append(0)
        return number

    def room(self, word: object) -> int:
        """How many more drawings of the word are wanted."""
        if self._names and canonical(word).casefold() not in self._names:
            return 0
        return (self.options.per_class or 2**62) - self.counts[self.number(word)]

    def blocks(self, file: WordFile, blocks: Iterator[Block]) -> Iterator[tuple[Drawings, NDArray[np.int32]]]:
        for drawings, records in blocks:
            written = [record.label if record.word is None else record.word for record in records]
            words = {word: file.word if word in (None, "") else word for word in dict.fromkeys(written)}
            numbers = {word: self.number(meant) for word, meant in words.items()}
            labels = np.fromiter(map(numbers.__getitem__, written), np.int32, len(written))
            keep = np.ones(len(labels), bool)
            if self.options.recognized_only:
                keep[:] = [record.recognized is not False for record in records]
            for number, word in {numbers[word]: meant for word, meant in words.items()}.items():
                rows, room = np.flatnonzero(keep & (labels == number)), self.room(word)
                keep[rows[room:]] = False
                self.counts[number] += len(rows[:room])
            yield (drawings, labels) if keep.all() else (drawings[keep], labels[keep])
            # A file that is named after the one word in it, as Google's are, has nothing more to give.
            if {*numbers.values()} == {self.numbers.get(canonical(file.word))} and not self.room(file.word):
                return


def stroke_part(
    files: Sequence[WordFile], read: Callable[[Path], Iterator[Block]], what: str, options: ReadOptions
) -> Part:
    """`what` names the way that `read` reads, for the cache."""

    def build(folder: Path) -> None:
        with writing(folder, [*_COLUMNS, "labels"], _Stored) as out:
            stored, chooser, done = out.notes, _Chooser(options, out.notes), len(out.notes.file_starts)
            if not done:
                out.append(stroke_starts=np.zeros(1, np.int64), drawing_starts=np.zeros(1, np.int64))
            for file in bar("parsing", len(files), iterable=files[done:], initial=done, unit="file"):
                stored.file_starts.append(first := stored.samples)
                for drawings, labels in chooser.blocks(file, read(file.path)):
                    out.append(
                        points=drawings.points,
                        stroke_starts=drawings.stroke_starts[1:] + stored.points,
                        drawing_starts=drawings.drawing_starts[1:] + stored.strokes,
                        times=np.empty(0) if drawings.times is None else drawings.times,
                        labels=labels,
                    )
                    stored.points += len(drawings.points)
                    stored.strokes += len(drawings.stroke_starts) - 1
                    stored.samples += len(labels)
                if stored.samples == first and not (options.classes or options.per_class or options.recognized_only):
                    raise FovealError(f"{file.path} holds no drawings")
                out.mark()

    columns = _cached(f"drawings {what}", files, options, build)
    points, stroke_starts, drawing_starts, times = (columns.mapped(name, dtype) for name, dtype in _COLUMNS.items())
    drawings = Drawings(
        points.reshape(-1, 2), stroke_starts, drawing_starts, times if 2 * len(times) == len(points) else None
    )
    store = DrawingStore(drawings, [str(file.path) for file in files], columns.notes.file_starts, columns.checksum)
    return Part(store, list(columns.notes.numbers), columns.mapped("labels", np.int32))


def bitmap_part(files: Sequence[WordFile], options: ReadOptions) -> Part:
    shape = read_bitmaps(files[0].path).shape[1:]

    def build(folder: Path) -> None:
        with writing(folder, ["bitmaps", "labels"], _Stored) as out:
            stored, chooser, done = out.notes, _Chooser(options, out.notes), len(out.notes.file_starts)
            for file in bar("copying", len(files), iterable=files[done:], initial=done, unit="file"):
                bitmaps, number = read_bitmaps(file.path)[: chooser.room(file.word)], chooser.number(file.word)
                if bitmaps.shape[1:] != shape:
                    raise FovealError(f"the bitmaps of {file.path} and {files[0].path.name} differ in size")
                for start in range(0, len(bitmaps), _COPY_ROWS):
                    out.append(bitmaps=bitmaps[start : start + _COPY_ROWS])
                out.append(labels=np.full(len(bitmaps), number, np.int32))
                stored.file_starts.append(stored.samples)
                stored.samples += len(bitmaps)
                stored.counts[number] += len(bitmaps)
                out.mark()

    columns = _cached("bitmaps", files, options, build)
    pictures = PictureArray(columns.mapped("bitmaps", np.uint8).reshape(-1, *shape), "bitmaps", columns.checksum)
    return Part(pictures, list(columns.notes.numbers), columns.mapped("labels", np.int32))


def _cached(
    what: str, files: Sequence[WordFile], options: ReadOptions, build: Callable[[Path], None]
) -> Columns[_Stored]:
    choice = options.classes, options.per_class, options.recognized_only
    sources = Files([file.path for file in files], notes=[file.word for file in files])
    return Columns(cached(f"{what} {choice}", sources, build, resumes=True), _Stored)
