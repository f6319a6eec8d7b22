"""train(), evaluate() and export(): each of the commands, as one call."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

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
    per_class: int | None = None,
    recognized_only: bool = False,
    kind: str | None = None,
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
    options["data"] = _given(
        classes=_names(classes), group=group, per_class=per_class, recognized_only=recognized_only or None, kind=kind
    )
    request = pipeline.Request(data, test, config, options, Path(from_) if from_ else None, device, resume, overwrite)
    return Run(*pipeline.train(request, Path(out) if out else None))


def evaluate(
    model: Any,
    data: Data,
    *,
    classes: Sequence[object] | None = None,
    config: PathLike | None = None,
    curves: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """What `foveal eval --json` prints. `model` is a path, to be loaded with `options`, or what `load` gave."""
    is_path = isinstance(model, str | os.PathLike)
    if options and not is_path:
        raise FovealError(f"the model is already loaded; give {next(iter(options))} to foveal.load")
    predictor = runtime.load(model, **options) if is_path else model
    if curves:
        extras.require("all", "plotting")
        if predictor.kind != "mesh":
            raise FovealError(f"curves are for mesh models, and this is a {predictor.kind} model")
    dataset = formats.read(data, ReadOptions(classes=_names(classes), config=os.fspath(config) if config else None))
    say(f"Found {dataset}")
    tally = evaluation.evaluate(predictor, dataset, evaluation.scored_splits(dataset))
    if curves:
        from foveal.report.mesh import write_curves

        write_curves(cast(Any, tally), Path(curves))
    return tally.summary()


def export(
    model: PathLike, out: PathLike, *, classes: Sequence[object] | None = None, input: str | None = None, **options: Any
) -> Path:
    """Write a network as ONNX or as a Visual Mesh model.yaml. `options` are `load`'s, for a model.yaml that is read."""
    extras.require("all", "exporting")
    from foveal.training import mesh_exchange, run
    from foveal.training.task import ExportOptions

    path = Path(out)
    if path.suffix.lower() != ".onnx" and not runtime.is_model_yaml(path):
        raise FovealError(f"the file to write must end in .onnx, or for a mesh in .yaml, unlike {path}")
    checkpoint = run.trainable(Path(model), **options)
    task, wanted = run.restore(checkpoint, model), ExportOptions(_names(classes), input)
    path.parent.mkdir(parents=True, exist_ok=True)
    if runtime.is_model_yaml(path):
        mesh_exchange.write_model_yaml(task, path, wanted)
    else:
        run.export_checkpoint(task, checkpoint, path, wanted)
    return path
