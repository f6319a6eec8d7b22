"""Several models side by side: how accurate, how large, how quick, and how long each took to train."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from foveal import evaluation, runtime, shipped
from foveal.data import formats
from foveal.data.dataset import Dataset, ReadOptions
from foveal.data.formats import Data
from foveal.drawings import Drawings
from foveal.errors import FovealError
from foveal.evaluation.latency import first_sample, median_seconds
from foveal.evaluation.mesh import NodeTally
from foveal.evaluation.seeker import SeekerTally
from foveal.progress import say, warn
from foveal.runtime.classifier import Classifier
from foveal.runtime.metadata import check_version
from foveal.saving import METRICS_FILE, MODEL_FILE, RUN_VERSION

type Row = dict[str, Any]
type Share = Annotated[float, Meta(ge=0, le=1)]

MEASURES = {"mean_iou": "mean IoU", "found": "objects found", "accuracy": "accuracy"}
ROUNDS = 5  # of timing every model in turn, so that a busy moment does not count against one of them
Z = 1.96  # standard deviations that hold 95%


class _Metrics(msgspec.Struct):
    """As much of a run's metrics as is compared. A model on its own has none."""

    split: str | None = None
    count: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    accuracy: Share | None = None
    mean_iou: Share | None = None
    found: Share | None = None
    parameters: int | None = None
    training_seconds: Annotated[float, Meta(ge=0)] | None = None


def compare(paths: Sequence[str | os.PathLike[str]], data: Data | None) -> list[Row]:
    """A row for each model, in order. Scores are on `data`, or without any are those that each run recorded."""
    models, recorded = [runtime.load(path) for path in paths], [_recorded(shipped.locate(path)) for path in paths]
    if len({_measure(model) for model in models}) > 1:
        raise FovealError("classifiers, mesh classifiers and seekers have different scores; compare one sort at a time")
    if dataset := None if data is None else formats.read(data, ReadOptions()):
        say(f"Found {dataset}")
    rows, calls = [], []
    for path, model, metrics in zip(paths, models, recorded, strict=True):
        metrics, call = _scored(model, metrics, dataset, path) if dataset else (metrics, _on_stand_in(model))
        rows.append(_row(path, model, metrics))
        calls.append(call)
    for _ in range(ROUNDS):
        for row, call in zip(rows, calls, strict=True):
            if call:
                row["latency"] = min(median_seconds(call), row["latency"] or math.inf)
    if not dataset:
        _warn_if_unlike(rows, models)
    return rows


def measure_of(row: Row) -> str:
    return next(name for name in MEASURES if name in row)


def _measure(model: Any) -> str:
    return "accuracy" if isinstance(model, Classifier) else "mean_iou" if model.labels else "found"


def _recorded(path: Path) -> _Metrics:
    if not (file := path / METRICS_FILE).is_file():
        return _Metrics()
    try:
        fields = msgspec.json.decode(file.read_bytes(), type=dict[str, Any])
        check_version(fields.get("format_version"), RUN_VERSION, file)
        return msgspec.convert(fields, _Metrics)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise FovealError(f"{file} is damaged: {error}") from None


def _scored(
    model: Any, metrics: _Metrics, dataset: Dataset, path: object
) -> tuple[_Metrics, Callable[[], object] | None]:
    """The metrics with scores on this data, and a call that predicts one of its samples."""
    splits = evaluation.scored_splits(dataset)
    try:
        tally = evaluation.evaluate(model, dataset, splits)
    except FovealError as error:
        raise FovealError(f"{path}: {error}") from None
    scores = {name: value for name, value in tally.summary().items() if name in ("count", *MEASURES)}
    metrics = msgspec.structs.replace(metrics, split="test" if "test" in dataset.splits else "all", **scores)
    if not isinstance(tally, NodeTally | SeekerTally):
        return metrics, partial(model.predict, first_sample(splits[0]))
    calls = (partial(model.predict, frame.image, result.camera, copy=False) for result, frame in tally.examples)
    return metrics, next(calls, None)


def _on_stand_in(model: Any) -> Callable[[], object] | None:
    """What a classifier is shown hardly changes its time. A mesh's depends on the camera, so it needs real data."""
    rng = np.random.default_rng(0)
    if model.kind == "picture":
        return partial(model.predict, rng.integers(256, size=(32, 32, 3), dtype=np.uint8))
    if model.kind == "sketch":  # about as long as a Quick, Draw! drawing
        return partial(model.predict, Drawings.from_points([rng.normal(size=(5, 9, 2)).cumsum(1)]))
    return None


def _row(path: str | os.PathLike[str], model: Any, metrics: _Metrics) -> Row:
    score, is_classifier = getattr(metrics, _measure(model)), isinstance(model, Classifier)
    file = Path(path, MODEL_FILE) if os.path.isdir(path) else Path(path)
    return {
        "run": os.fspath(path),
        "model": model.info.training.get("model") if is_classifier else None,
        "split": metrics.split,
        "count": metrics.count,
        _measure(model): score,
        # A frame's nodes are far from independent, so their number says little about a mesh's score.
        "interval": _interval(score, metrics.count) if is_classifier and score is not None and metrics.count else None,
        "parameters": metrics.parameters,
        "bytes": len(model.session.content) if is_classifier else file.stat().st_size,
        "latency": None,
        "training_seconds": metrics.training_seconds,
    }


def _interval(share: float, count: int) -> list[float]:
    """Wilson's, which stays sensible near 100%."""
    middle, reach = share + Z**2 / (2 * count), Z * math.sqrt(share * (1 - share) / count + (Z / (2 * count)) ** 2)
    return [(middle + sign * reach) / (1 + Z**2 / count) for sign in (-1, 1)]


def _warn_if_unlike(rows: list[Row], models: list[Any]) -> None:
    if unscored := [row["run"] for row in rows if not row["split"]]:
        warn(f"There is no recorded score for {', '.join(unscored)}; pass --data to score every model")
    # Meshes differ in their nodes on the same frames.
    bases = {
        (row["split"], model.kind != "mesh" and row["count"], *model.labels)
        for row, model in zip(rows, models, strict=True)
        if row["split"]
    }
    if len(bases) > 1:
        warn("These runs were not all scored on the same samples; pass --data to score them alike")
