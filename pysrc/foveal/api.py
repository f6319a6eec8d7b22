"""train(), evaluate() and export(): each of the commands, as one call."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foveal import evaluation, extras, runtime
from foveal.data import formats
from foveal.data.dataset import ReadOptions
from foveal.data.formats import Data
from foveal.errors import FovealError
from foveal.progress import say

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Run:
    """A finished run: its folder, what `metrics.json` holds, and the exported model, loaded."""

    path: Path
    metrics: dict[str, Any]
    model: Any


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _names(classes: Sequence[object] | str | None) -> tuple[str, ...] | None:
    return None if classes is None else tuple(map(str, classes.split(",") if isinstance(classes, str) else classes))


def train(
    data: Data,
    out: PathLike | None = None,
    *,
    test: Data | None = None,
    model: str | None = None,
    effort: str | None = None,
    epochs: int | None = None,
    from_: PathLike | None = None,
    classes: Sequence[object] | None = None,
    group: str | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
    seed: int | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """Read `data`, fit a model, export it and score it. The options are those of `foveal train`."""
    extras.require("all", "training")
    from foveal.training import pipeline

    options = _given(model=model, effort=effort, epochs=epochs, seed=seed)
    options["data"] = _given(classes=_names(classes), group=group)
    request = pipeline.Request(data, test, config, options, Path(from_) if from_ else None, device, resume, overwrite)
    return Run(*pipeline.train(request, Path(out) if out else None))


def evaluate(model: Any, data: Data, *, classes: Sequence[object] | None = None) -> dict[str, Any]:
    """What `foveal eval --json` prints. `model` is a path, or what `load` gave."""
    predictor = runtime.load(model) if isinstance(model, str | os.PathLike) else model
    dataset = formats.read(data, ReadOptions(classes=_names(classes)))
    say(f"Found {dataset}")
    return evaluation.evaluate(predictor, dataset, evaluation.scored_splits(dataset)).summary()


def export(model: PathLike, out: PathLike, *, classes: Sequence[object] | None = None) -> Path:
    """Write a run's network as an ONNX file, perhaps for only some of its classes."""
    extras.require("all", "exporting")
    from foveal.training import run
    from foveal.training.checkpoint import Checkpoint
    from foveal.training.task import ExportOptions

    path = Path(out)
    if path.suffix.lower() != ".onnx":
        raise FovealError(f"the file to write must end in .onnx, unlike {path}")
    checkpoint = Checkpoint.load(Path(model))
    path.parent.mkdir(parents=True, exist_ok=True)
    run.export_checkpoint(run.restore(checkpoint, model), checkpoint, path, ExportOptions(_names(classes)))
    return path
