"""Each of the commands, as one call."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from foveal import evaluation, extras, runtime, shipped
from foveal.data import formats
from foveal.data.dataset import ReadOptions
from foveal.data.formats import Data
from foveal.errors import FovealError
from foveal.evaluation.chance import near_chance
from foveal.progress import say, warn
from foveal.saving import REPORT_FILE

if TYPE_CHECKING:
    from torch import nn

type PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Run:
    """A finished run: its folder, what `metrics.json` holds, and the exported model, loaded.

    Under torchrun, only the first process gets the metrics and the model.
    """

    path: Path
    metrics: dict[str, Any]
    model: Any


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _names(classes: Sequence[object] | str | None) -> tuple[str, ...] | None:
    return None if classes is None else tuple(map(str, classes.split(",") if isinstance(classes, str) else classes))


def _page(out: PathLike) -> Path:
    """A slip such as --report model.onnx must not overwrite that file."""
    if (path := Path(out)).suffix.lower() not in (".html", ".htm"):
        raise FovealError(f"the page to write must end in .html, unlike {path}")
    return path


def train(
    data: Data,
    out: PathLike | None = None,
    *,
    test: Data | None = None,
    model: "str | nn.Module | None" = None,
    effort: str | None = None,
    epochs: int | None = None,
    from_: PathLike | None = None,
    classes: Sequence[object] | None = None,
    group: str | None = None,
    per_class: int | None = None,
    recognized_only: bool = False,
    crop: bool = False,
    kind: str | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
    seed: int | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    tensorboard: bool = False,
) -> Run:
    """Read `data`, fit a model, export it, score it and report. The options are those of `foveal train`.

    `model` may also be a torch module, which is left holding the trained weights.
    """
    extras.require("all", "training")
    if tensorboard:
        extras.require("tensorboard", "logging for TensorBoard")
    from foveal.report.model_report import Subject, write_report
    from foveal.training import pipeline
    from foveal.training.own_modules import OWN

    name, module = (model, None) if model is None or isinstance(model, str) else (OWN, model)
    options = _given(model=name, effort=effort, epochs=epochs, seed=seed)
    flags = _given(recognized_only=recognized_only or None, crop=crop or None)
    options["data"] = _given(classes=_names(classes), group=group, per_class=per_class, kind=kind) | flags
    request = pipeline.Request(data, test, config, options, from_, device, resume, overwrite, tensorboard, module)
    if not (outcome := pipeline.train(request, Path(out) if out else None)):
        return Run(Path(out or ""), {}, None)
    folder, metrics, predictor, dataset, tally = outcome
    write_report(Subject(predictor, folder, dataset, metrics["split"], tally, metrics), folder / REPORT_FILE)
    if notice := near_chance(metrics.get(metrics["split"], {})):
        warn(notice)
    return Run(folder, metrics, predictor)


def evaluate(
    model: Any,
    data: Data,
    *,
    classes: Sequence[object] | None = None,
    crop: bool = False,
    config: PathLike | None = None,
    curves: PathLike | None = None,
    report: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """What `foveal eval --json` prints. `model` is a path, to be loaded with `options`, or what `load` gave."""
    is_path = isinstance(model, str | os.PathLike)
    if options and not is_path:
        raise FovealError(f"the model is already loaded; give {next(iter(options))} to foveal.load")
    page = _page(report) if report else None
    predictor = runtime.load(model, **options) if is_path else model
    if curves:
        extras.require("plots", "plotting")
        if predictor.kind != "mesh":
            raise FovealError(f"curves are for mesh models, and this is a {predictor.kind} model")
    reading = ReadOptions(classes=_names(classes), crop=crop, config=os.fspath(config) if config else None)
    dataset = formats.read(data, reading)
    say(f"Found {dataset}")
    tally = evaluation.evaluate(predictor, dataset, evaluation.scored_splits(dataset))
    if curves:
        from foveal.report.curve_files import write_curves

        write_curves(cast(Any, tally), Path(curves))
    if page:
        from foveal.report.model_report import Subject, write_report

        split = "test" if "test" in dataset.splits else None
        write_report(Subject(predictor, Path(model) if is_path else None, dataset, split, tally), page)
    return tally.summary()


def compare(runs: Sequence[PathLike], out: PathLike | None = None, *, data: Data | None = None) -> list[dict[str, Any]]:
    """What `foveal compare --json` prints: a row for each run or model. The plot is written to `out`, if given."""
    from foveal.evaluation import comparison

    if isinstance(runs, str | os.PathLike) or not (runs := list(runs)):
        raise FovealError("compare takes a list of one or more runs")
    if out:
        if Path(out).suffix.lower() not in (".png", ".svg", ".pdf"):
            raise FovealError(f"the plot to write must end in .png, .svg or .pdf, unlike {out}")
        extras.require("plots", "plotting")
    rows = comparison.compare(runs, data)
    if out:
        from foveal.report.comparison_plot import write_plot

        write_plot(rows, Path(out))
    return rows


def inspect(
    data: Data,
    out: PathLike | None = None,
    *,
    classes: Sequence[object] | None = None,
    per_class: int | None = None,
    kind: str | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """What `foveal inspect --json` prints. The page is written to `out`, if that is given."""
    extras.require("all", "inspecting")
    from foveal.data.survey import survey
    from foveal.report.data_page import write_data_page
    from foveal.training import pipeline
    from foveal.training.recipe import Choices
    from foveal.yaml_files import convert

    page = _page(out) if out else None
    reading = {"data": _given(classes=_names(classes), per_class=per_class, kind=kind)}
    request = pipeline.Request(data, None, config, reading, None, None, resume=False, overwrite=False)
    choices = convert(settings := pipeline.requested_settings(request), Choices, request.origin)
    found = survey(formats.read(data, choices.data))
    if page:
        task, splits = None, list(found.readable.splits.values())
        if splits and found.summary["classes"]:  # any split will do to choose a recipe for the page
            task = pipeline.new_task(request, replace(found.readable, splits={"train": splits[0]}), settings, choices)
        write_data_page(found, task, page)
    return found.summary


def models() -> list[dict[str, Any]]:
    """What `foveal models --json` prints."""
    extras.require("all", "listing the models")
    from foveal.training.catalogue import catalogue

    return catalogue()


def download(
    name: str,
    out: PathLike | None = None,
    *,
    words: Sequence[str] | None = None,
    per_word: int | None = None,
    mirror: str | None = None,
) -> Path:
    """Get gtsrb, quickdraw or tuberlin into a new folder. The options are those of `foveal download`."""
    extras.require("download", "downloading")
    from foveal.data import downloads

    downloads.download(name, folder := Path(out or name), _names(words), per_word, mirror)
    return folder


def export(
    model: PathLike,
    out: PathLike,
    *,
    classes: Sequence[object] | None = None,
    input: str | None = None,
    int8: bool = False,
    data: Data | None = None,
    budget: float | None = None,
    module: "nn.Module | None" = None,
    show: Callable[[Any], object] | None = None,
    **options: Any,
) -> Path:
    """Write a network as ONNX, or a mesh's as model.yaml or a C header. `options` are `load`'s, for a model.yaml.

    With `int8`, `show` is called with the size, latency and accuracy of both forms, before `budget` is applied.
    A run of the user's own torch module needs that `module` again, and supplies its weights.
    """
    extras.require("all", "exporting")
    from foveal.training import mesh_exchange, run
    from foveal.training.int8 import export_int8
    from foveal.training.task import ExportOptions

    path = Path(out)
    if not int8 and (data is not None or budget is not None):
        raise FovealError("--data and --budget are for --int8")
    if int8 and path.suffix.lower() != ".onnx":
        raise FovealError(f"an int8 file must end in .onnx, unlike {path}")
    is_mesh_file = runtime.is_model_yaml(path) or path.suffix.lower() == ".h"
    if path.suffix.lower() != ".onnx" and not is_mesh_file:
        raise FovealError(f"the file to write must end in .onnx, or for a mesh in .yaml or .h, unlike {path}")
    checkpoint = run.trainable(shipped.locate(model), **options)
    task, wanted = run.restore(checkpoint, model, module), ExportOptions(_names(classes), input)
    path.parent.mkdir(parents=True, exist_ok=True)
    if int8:
        export_int8(task, checkpoint, path, wanted, data, budget, show)
    elif is_mesh_file:
        mesh_exchange.write(task, path, wanted)
    else:
        run.export_checkpoint(task, checkpoint, path, wanted)
    return path
