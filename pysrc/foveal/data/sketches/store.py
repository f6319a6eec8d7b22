"""Files of drawings, parsed once into flat arrays in the cache and memory-mapped from there."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from foveal.classes import canonical
from foveal.data.cache import cached
from foveal.data.dataset import Part, ReadOptions, Rows
from foveal.data.pictures import PictureArray
from foveal.data.sketches.numpy_files import read_bitmaps
from foveal.data.sketches.records import Block
from foveal.drawings import Drawings
from foveal.errors import FovealError
from foveal.progress import bar
from foveal.saving import write_atomically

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

    def __len__(self) -> int:
        return len(self.drawings)

    def name(self, row: int) -> str:
        file = int(np.searchsorted(self.file_starts, row, "right")) - 1
        return f"{self.files[file]}[{row - self.file_starts[file]}]"

    def take(self, rows: Rows) -> Drawings:
        return self.drawings[rows]


class _Index(msgspec.Struct):
    words: list[str]
    file_starts: list[int]


class _Chooser:
    """Numbers the words as they come, and applies the options early, so that unwanted drawings are never stored."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.numbers: dict[str, int] = {}
        self.counts: Counter[int] = Counter()
        self._names = options.classes and {canonical(name).casefold() for name in options.classes}

    def number(self, word: object) -> int:
        return self.numbers.setdefault(canonical(word), len(self.numbers))

    def room(self, word: object) -> int:
        """How many more drawings of the word are wanted."""
        if self._names and canonical(word).casefold() not in self._names:
            return 0
        return (self.options.per_class or 2**62) - self.counts[self.number(word)]

    def blocks(self, file: WordFile, blocks: Iterator[Block]) -> Iterator[tuple[Drawings, NDArray[np.int32]]]:
        for drawings, records in blocks:
            words = [file.word if record.word in (None, "") else record.word for record in records]
            numbers = {word: self.number(word) for word in dict.fromkeys(words)}
            labels = np.array([numbers[word] for word in words], np.int32)
            keep = np.ones(len(labels), bool)
            if self.options.recognized_only:
                keep[:] = [record.recognized is not False for record in records]
            for word, number in numbers.items():
                rows, room = np.flatnonzero(keep & (labels == number)), self.room(word)
                keep[rows[room:]] = False
                self.counts[number] += len(rows[:room])
            yield (drawings, labels) if keep.all() else (drawings[keep], labels[keep])
            # A file that is named after the one word in it, as Google's are, has nothing more to give.
            if [*numbers.values()] == [self.numbers.get(canonical(file.word))] and not self.room(file.word):
                return


def stroke_part(
    files: Sequence[WordFile], read: Callable[[Path], Iterator[Block]], what: str, options: ReadOptions
) -> Part:
    """`what` names the way that `read` reads, for the cache."""

    def build(folder: Path) -> None:
        chooser, file_starts, points, strokes, count = _Chooser(options), [], 0, 0, 0
        with ExitStack() as stack:
            out = {name: stack.enter_context(open(folder / name, "wb")) for name in [*_COLUMNS, "labels"]}
            progress = stack.enter_context(bar("parsing", len(files), unit="file"))
            out["stroke_starts"].write(bytes(8))
            out["drawing_starts"].write(bytes(8))
            for file in files:
                file_starts.append(count)
                for drawings, labels in chooser.blocks(file, read(file.path)):
                    out["points"].write(drawings.points.data)
                    out["stroke_starts"].write((drawings.stroke_starts[1:] + points).data)
                    out["drawing_starts"].write((drawings.drawing_starts[1:] + strokes).data)
                    out["times"].write(b"" if drawings.times is None else drawings.times.data)
                    out["labels"].write(labels.data)
                    points, strokes = points + len(drawings.points), strokes + len(drawings.stroke_starts) - 1
                    count += len(labels)
                if count == file_starts[-1] and not (options.classes or options.per_class or options.recognized_only):
                    raise FovealError(f"{file.path} holds no drawings")
                progress.update()
            for written in out.values():
                _sync(written)
        write_atomically(folder / "index.json", msgspec.json.encode(_Index(list(chooser.numbers), file_starts)))

    paths = [str(file.path) for file in files]
    folder = cached(f"drawings {what} {_choice(files, options)}", paths, build)
    index = msgspec.json.decode((folder / "index.json").read_bytes(), type=_Index)
    points, stroke_starts, drawing_starts, times = (_mapped(folder / name, dtype) for name, dtype in _COLUMNS.items())
    drawings = Drawings(
        points.reshape(-1, 2), stroke_starts, drawing_starts, times if 2 * len(times) == len(points) else None
    )
    return Part(DrawingStore(drawings, paths, index.file_starts), index.words, _mapped(folder / "labels", np.int32))


def bitmap_part(files: Sequence[WordFile], options: ReadOptions) -> Part:
    chooser, arrays = _Chooser(options), []
    for file in files:
        bitmaps = read_bitmaps(file.path)[: chooser.room(file.word)]
        chooser.counts[chooser.number(file.word)] += len(bitmaps)
        arrays.append(bitmaps)
        if bitmaps.shape[1:] != arrays[0].shape[1:]:
            raise FovealError(f"the bitmaps of {file.path} and {files[0].path.name} differ in size")

    def build(folder: Path) -> None:
        with open(folder / "bitmaps", "wb") as out:
            for bitmaps in arrays:
                for start in range(0, len(bitmaps), _COPY_ROWS):
                    out.write(np.ascontiguousarray(bitmaps[start : start + _COPY_ROWS]).data)
            _sync(out)

    folder = cached(f"bitmaps {_choice(files, options)}", [file.path for file in files], build)
    pixels = _mapped(folder / "bitmaps", np.uint8).reshape(-1, *arrays[0].shape[1:])
    labels = np.repeat(np.array([chooser.number(file.word) for file in files], np.int32), [*map(len, arrays)])
    return Part(PictureArray(pixels, "bitmaps"), list(chooser.numbers), labels)


def _choice(files: Sequence[WordFile], options: ReadOptions) -> str:
    return repr(([file.word for file in files], options.classes, options.per_class, options.recognized_only))


def _sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _mapped(path: Path, dtype: DTypeLike) -> NDArray[Any]:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.empty(0, dtype)
