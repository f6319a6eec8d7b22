"""Classifying drawings, as strokes or as pictures."""

import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import count, groupby, islice, repeat
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foveal import kernels
from foveal.data.folders import companions
from foveal.data.pixels import Pixels, as_batch, as_pixels, picture_suffixes
from foveal.data.sketches import files
from foveal.data.sketches.numpy_files import read_bitmaps
from foveal.data.sketches.records import BLOCK_BYTES, find_kaggle_table
from foveal.data.source import suffix_of
from foveal.drawings import Drawings
from foveal.errors import FovealError
from foveal.kernels.strokes import from_lists
from foveal.runtime.classifier import BATCH, Classifier, Guess, NamedGuess, Probabilities
from foveal.runtime.predictor import PredictOptions
from foveal.runtime.session import Feeds, Session

BITMAP_ROWS = 4096  # of a file, at a time
MOST_FRAMED_IN_GRAPH = 1 << 18  # pixels; each needs tens of bytes there
_ONLY_STROKES = "this model takes only strokes: it is recurrent, or was exported with --input strokes"
_OBJECTS = re.compile(rb"\s*(\[\s*)?\{")
_RECORD_KEY = re.compile(rb'"(drawing|word|key_id)"\s*:')

type Sketches = Drawings | Pixels


class SketchInput(msgspec.Struct, frozen=True):
    """How a sketch model's network sees a drawing: fitted to a square bitmap, with a pen of its own."""

    size: Annotated[int, msgspec.Meta(ge=8, le=512)]
    pen: Annotated[float, msgspec.Meta(ge=1, le=64)]
    margin: Annotated[float, msgspec.Meta(ge=0, le=128)]
    name: Literal["image", "points"] = "image"

    def rasterize(self, drawings: Drawings, **options: Any) -> NDArray[np.uint8]:
        return kernels.rasterize(
            drawings, self.size, pen=self.pen, margin=self.margin, refit=True, merge=True, **options
        )

    def frame_ink(self, pictures: Pixels, zoom: int = 1) -> NDArray[np.float32]:
        return kernels.frame_ink(pictures, self.size * zoom, pen=self.pen * zoom, margin=self.margin * zoom)

    def feeds(self, sketches: Sketches) -> Feeds:
        """The graph can frame a picture itself, but the kernels are much quicker, so it takes their bitmaps too."""
        if self.name == "points":
            if not isinstance(sketches, Drawings):
                raise FovealError(_ONLY_STROKES)
            return {"points": kernels.sequences(sketches, offsets=False)}
        if isinstance(sketches, Drawings):
            rows = self.rasterize(sketches)
        else:  # with a second channel of 256ths, so that the answers are those that the graph would give alone
            rows = (self.frame_ink(sketches) * (255 * 256) + 0.5).astype(">u2").view(np.uint8)
        return {"image": rows.reshape(len(sketches), 1, self.size**2, -1)}


class SketchClassifier(Classifier):
    """Takes Drawings, lists in Quick, Draw!'s order, its records, SVG text, pictures, and paths to any of them."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        try:
            self.input = msgspec.convert(self.info.input, SketchInput)
        except msgspec.ValidationError as error:
            raise FovealError(f"{session.name} has damaged metadata: {error}") from None

    def suffixes(self) -> Container[str]:
        return {*picture_suffixes(), *files.READERS, files.BITMAPS, ".gz"}

    def _files(self, given: str, report: Callable[[FovealError], None]) -> Iterable[str]:
        """In a folder, labels and notes on the pictures are not inputs."""

        @lru_cache(16)
        def sidecars(folder: str) -> set[str]:
            paths = [os.path.join(folder, name) for name in os.listdir(folder)]
            pictures = (path for path in paths if suffix_of(path) in picture_suffixes())
            return companions((path for path in paths if suffix_of(path) == ".json"), pictures)

        def is_input(path: str) -> bool:
            try:
                is_sidecar = suffix_of(path) == ".json" and path in sidecars(path.removesuffix(os.path.basename(path)))
                return not (is_sidecar or _holds_other_data(path))
            except (OSError, FovealError):
                return True  # reading it will say what is wrong

        return (path for path in super()._files(given, report) if path == given or is_input(path))

    def answer_file(self, path: str, options: PredictOptions) -> Iterable[NamedGuess]:
        if files.format_of(path) in (*files.READERS, files.BITMAPS):
            return self._answer_many(path, options)
        if self.input.name == "points":
            raise FovealError(f"{path}: {_ONLY_STROKES}")
        return [NamedGuess(path, self.predict(as_pixels(path), options.classes), options.top, batch=[path])]

    def _answer_many(self, path: str, options: PredictOptions) -> Iterator[NamedGuess]:
        def guesses() -> Iterator[tuple[Any, Any, Sketches, int]]:
            for sketches, keys in _read(path):
                yield from zip(self.probabilities(sketches, options.classes), keys, repeat(sketches), count())

        rows = guesses()
        first = list(islice(rows, 2))
        if not first:
            raise FovealError(f"{path} holds no drawings")
        for row, (probabilities, key, sketches, place) in enumerate(item for part in (first, rows) for item in part):
            name = path if len(first) == 1 else f"{path}[{row}]"
            guess = Guess(probabilities, self.info)
            yield NamedGuess(name, guess, options.top, None if key is None else str(key), sketches, place)

    def _among(self, probabilities: Probabilities, classes: Iterable[str] | None) -> Probabilities:
        drawn = probabilities.any(-1, keepdims=True)  # the graph gives a blank drawing all zeros
        return super()._among(probabilities, classes) * drawn

    def _score_one(self, sample: Any) -> Probabilities:
        if type(sample) is list:
            view = self.input
            if (fed := from_lists(sample, view.size, view.pen, view.margin, view.name == "points")) is not None:
                return self.session.run({view.name: fed})[0]
        return self._run(_as_sketch(sample))[0]

    def _run(self, sketches: Sketches) -> Probabilities:
        # int8 magnifies the least difference between the kernel's framing and the graph's into a visible one.
        if self.info.int8 and self.input.name == "image" and not isinstance(sketches, Drawings):
            _, height, width, _ = sketches.shape
            if height > 1 and height * width <= MOST_FRAMED_IN_GRAPH:  # a single row would be taken for a bitmap
                return np.concatenate([self.session.run({"image": picture[None]}) for picture in sketches])
        return self.session.run(self.input.feeds(sketches))

    def _score_batch(self, batch: Any) -> Probabilities:
        if isinstance(batch, str | os.PathLike | Image.Image | Mapping):
            raise FovealError("probabilities takes a batch or a list; use predict for one drawing")
        scores = [self._run(sketches) for sketches in _pieces(batch)]
        return np.concatenate([np.empty((0, len(self.classes)), np.float32), *scores])


def _holds_other_data(path: str) -> bool:
    """Tables, JSON and gzip have many uses. A file that may be a damaged drawing does not count."""
    suffix = files.format_of(path)
    if suffix in (".csv", ".tsv"):
        return find_kaggle_table(Path(path)) is None
    if suffix_of(path) in (".json", ".jsonl"):
        with open(path, "rb") as file:
            text = file.read(BLOCK_BYTES)
        return bool(_OBJECTS.match(text) and not _RECORD_KEY.search(text))
    return suffix == ".gz"


def _pieces(batch: Any) -> Iterator[Sketches]:
    def cut(whole: Sketches) -> Iterator[Sketches]:
        return (whole[start : start + BATCH] for start in range(0, len(whole), BATCH))

    if isinstance(batch, Drawings):
        yield from cut(batch)
    elif hasattr(batch, "shape") and batch.dtype != object:
        yield from cut(as_batch(np.asarray(batch)))
    else:
        for are_lists, group in groupby(batch, lambda sample: isinstance(sample, list | tuple)):
            samples = list(group)
            yield from cut(Drawings.from_strokes(samples)) if are_lists else map(_as_sketch, samples)


def _as_sketch(sample: Any) -> Sketches:
    """A batch of one."""
    if isinstance(sample, list | tuple):
        return Drawings.from_strokes([sample])
    if isinstance(sample, Mapping):
        return Drawings.from_strokes([sample.get("drawing")])
    if isinstance(sample, str) and sample.lstrip().startswith("<"):
        from foveal.data.sketches.svg import parse_svg  # svgelements is slow to import

        return parse_svg(sample.strip().encode())
    if isinstance(sample, str | os.PathLike):
        parts = list(islice((sketches for sketches, _ in _read(os.fspath(sample)) if len(sketches)), 2))
        if sum(map(len, parts)) != 1:
            raise FovealError(f"{sample} must hold exactly one drawing; foveal predict takes files of many")
        return parts[0]
    if isinstance(sample, Drawings):
        if len(sample) != 1:
            raise FovealError(f"predict takes one drawing, not {len(sample):,}; use probabilities for a batch")
        return sample
    return as_pixels(sample)[None]


def _read(path: str) -> Iterator[tuple[Sketches, Iterable[object]]]:
    """A file's sketches, some at a time, with the key of each."""
    suffix = files.format_of(path)
    try:
        if suffix in files.READERS:
            for drawings, records in files.read_blocks(Path(path)):
                yield drawings, [record.key_id for record in records]
        else:
            bitmaps = read_bitmaps(Path(path)) if suffix == files.BITMAPS else as_pixels(path)[None]
            for start in range(0, len(bitmaps), BITMAP_ROWS):
                yield (some := bitmaps[start : start + BITMAP_ROWS]), [None] * len(some)
    except OSError as error:
        raise FovealError(f"{path}: {error.strerror}") from None
