"""What every loaded model can do, whatever its kind of input."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Protocol

from foveal.classes import Classes
from foveal.data.parallel import in_threads
from foveal.data.source import suffix_of, walk
from foveal.errors import FovealError

CHUNK = 8  # files in a thread's task; handing over one small picture costs as much as decoding it


@dataclass(frozen=True)
class PredictOptions:
    top: int = 1
    classes: Sequence[str] | None = None
    lens: str | None = None  # this and the next two are for meshes
    overlay: str | None = None
    nodes: bool = False


class Answer(Protocol):
    """What `foveal predict` prints for one sample."""

    def record(self) -> dict[str, Any]: ...

    def text(self) -> str: ...


class Predictor(ABC):
    kind: str
    classes: Classes

    @property
    def labels(self) -> list[str]:
        """Class names, in the order of the model's outputs."""
        return list(self.classes.labels)

    @abstractmethod
    def suffixes(self) -> Container[str]:
        """Of the files in a folder that are inputs for this model."""

    @abstractmethod
    def answer_file(self, path: str, options: PredictOptions) -> Iterable[Answer]:
        """An answer for each sample in the file. Threads call this for many files at once, but read it in order."""

    def answers(self, inputs: Iterable[str], options: PredictOptions) -> Iterator[Answer | FovealError]:
        """Answers for files and whole trees of them, in order. A bad file gives its error, and the rest go on."""
        if self.kind != "mesh" and (options.lens or options.overlay or options.nodes):
            raise FovealError(f"--lens, --overlay and --nodes are for mesh models, and this is a {self.kind} model")
        if options.classes is not None:
            self.classes.choose(options.classes, "the model")

        def begin(path: str | FovealError) -> Iterable[Answer | FovealError]:
            try:
                return [path] if isinstance(path, FovealError) else self.answer_file(path, options)
            except FovealError as error:
                return [error]

        paths = self._paths(inputs)
        chunks = iter(lambda: list(islice(paths, CHUNK)), [])
        for answers in chain.from_iterable(in_threads(lambda chunk: list(map(begin, chunk)), chunks)):
            try:
                yield from answers
            except FovealError as error:
                yield error

    def _paths(self, inputs: Iterable[str]) -> Iterator[str | FovealError]:
        for number, given in enumerate(inputs):
            if number == 1:
                self.suffixes()  # which loads Pillow's plug-ins, before threads can race to
            faults: list[FovealError] = []
            count = 0
            for count, path in enumerate(self._files(given, faults.append), 1):  # noqa: B007
                yield path
            yield from faults
            if not count and not faults:
                yield FovealError(f"{given} holds no files for a {self.kind} model")

    def _files(self, given: str, report: Callable[[FovealError], None]) -> Iterable[str]:
        if not os.path.isdir(given):
            return [given]
        suffixes = self.suffixes()
        return (os.path.join(given, entry) for entry in walk(given, report) if suffix_of(entry) in suffixes)
