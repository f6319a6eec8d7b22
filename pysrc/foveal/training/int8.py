"""An int8 export: calibrate on training samples, judge on held-out ones, and write the file if it loses little."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
import onnx
from numpy.typing import NDArray

from foveal import evaluation, runtime
from foveal.data import formats
from foveal.data.dataset import Dataset, Split
from foveal.data.formats import Data
from foveal.data.splits import Seen, with_validation
from foveal.errors import FovealError
from foveal.evaluation.latency import latency
from foveal.progress import say
from foveal.runtime.session import Feeds, Session
from foveal.saving import write_atomically
from foveal.training.chains import checked_chain
from foveal.training.checkpoint import Checkpoint
from foveal.training.export import checked_session
from foveal.training.int8_tuning import layers_of, tuned
from foveal.training.quantise import quantise
from foveal.training.task import AnyTask, ExportOptions

BUDGET = 0.5  # points of accuracy
CALIBRATION_SAMPLES = 1024
CALIBRATION_BATCH = 64
JUDGED_SAMPLES = 20_000


class Figures(NamedTuple):
    bytes: int
    seconds: float
    accuracy: float


@dataclass(frozen=True)
class Comparison:
    """The two forms of a model, on `count` validation samples."""

    original: Figures
    int8: Figures
    count: int

    @property
    def loss(self) -> float:
        """In points of accuracy."""
        return 100 * (self.original.accuracy - self.int8.accuracy)

    def within(self, budget: float) -> bool:
        """The budget is rounded up to a whole sample."""
        return round(self.loss * self.count / 100) <= math.ceil(budget * self.count / 100)


def export_int8(
    task: AnyTask,
    checkpoint: Checkpoint,
    path: Path,
    options: ExportOptions,
    data: Data | None,
    budget: float | None,
    show: Callable[[Comparison], object] | None,
) -> None:
    if task.kind == "mesh":
        raise FovealError("--int8 is for pictures and sketches; a mesh's network is too narrow to gain by it")
    budget = BUDGET if budget is None else budget
    if not 0 <= budget <= 100:
        raise FovealError(f"the budget must be from 0 to 100 points of accuracy, not {budget}")
    dataset = _read(task, _own_data(checkpoint) if data is None else data, options, checkpoint.seen)
    train = _some(dataset.splits["train"], CALIBRATION_SAMPLES)
    validation = _some(dataset.splits["validation"], JUDGED_SAMPLES)

    def measure(session: Session) -> Figures:
        model = runtime.predictor_for(session)
        accuracy = evaluation.evaluate(model, dataset, [validation]).summary()["accuracy"]
        return Figures(len(session.content), latency(model, validation), accuracy)

    def attempt() -> tuple[Session, Comparison]:
        session = _quantised(checked_session(task, checkpoint, path, replace(options, int8=True)), train)
        return session, Comparison(original, measure(session), len(validation))

    original = measure(checked_session(task, checkpoint, path, options))
    session, comparison = attempt()
    if not comparison.within(budget) and layers_of(task.network):
        say(f"Calibration alone loses {comparison.loss:.2f} points, so the network is fine-tuned for int8")
        task.network = tuned(task, dataset.splits["train"])
        session, comparison = min((session, comparison), attempt(), key=lambda result: result[1].loss)
    if show:
        show(comparison)
    if not comparison.within(budget):
        raise FovealError(f"{path} was not written: int8 loses {comparison.loss:.2f} points, and --budget is {budget}")
    write_atomically(path, session.content)


def _quantised(original: Session, train: Split) -> Session:
    model = quantise(onnx.load_model_from_string(original.content), _feeds(original, train))
    onnx.checker.check_model(model)
    session = Session(model.SerializeToString(), original.name)
    chain = checked_chain(model, session, next(_feeds(original, train)))
    onnx.helper.set_model_props(model, msgspec.structs.replace(session.info, int8=True, chain=chain).properties())
    return Session(model.SerializeToString(), original.name)


def _own_data(checkpoint: Checkpoint) -> str:
    source = unquote((checkpoint.progress.source or "").removeprefix("file://"), errors="surrogateescape")
    if not os.path.exists(source):
        lack = f"the run's data is no longer at {source}" if source else "the model does not say where its data is"
        raise FovealError(f"int8 needs labelled samples, and {lack}; give some with --data")
    return source


def _read(task: AnyTask, data: Data, options: ExportOptions, seen: Seen) -> Dataset:
    """Read and split as in the run, so that on its own data the validation samples are ones that it never learnt."""
    recipe = task.recipe
    dataset = formats.read(data, recipe.data)
    if dataset.kind == "mesh":
        raise FovealError(f"{dataset.name} holds mesh data, and this is a {task.kind} model")
    if "train" not in dataset.splits:
        raise FovealError(f"{dataset.name} has no training split, and int8 is never fitted to a test split")
    dataset = with_validation(dataset, recipe.data.group, recipe.validation_seed, recipe.validation_share or None, seen)
    dataset = replace(dataset, splits={name: split for name, split in dataset.splits.items() if name != "test"})
    if options.classes:
        wanted, own = task.classes.choose(options.classes, "the model"), dataset.classes
        if not (kept := [label for i, label in enumerate(own.labels) if task.classes.match(own, i) in wanted]):
            raise FovealError(f"{dataset.name} has none of the chosen classes")
        dataset = dataset.only(kept)
    if "validation" not in dataset.splits:
        raise FovealError(f"{dataset.name} has too few samples to hold any out, so int8's accuracy cannot be judged")
    say(f"Found {dataset}")
    return dataset


def _some(split: Split, most: int) -> Split:
    return replace(split, rows=split.shuffled(0).rows[:most])


class _Recorder(Session):
    """Keeps what a predictor feeds it."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.content, session.name)
        self.fed: list[Feeds] = []

    def run(self, feeds: Feeds) -> NDArray[Any]:
        self.fed.append(feeds)
        return super().run(feeds)


def _feeds(session: Session, split: Split) -> Iterator[Feeds]:
    """The samples as the graph gets them in prediction."""
    model = runtime.predictor_for(recorder := _Recorder(session))
    for start in range(0, len(split), CALIBRATION_BATCH):
        model.probabilities(split.samples.take(split.rows[start : start + CALIBRATION_BATCH]))
        yield from recorder.fed
        recorder.fed.clear()
