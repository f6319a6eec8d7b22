"""report.html: how well a model does, where it goes wrong, and how to use it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from foveal import kernels, shipped
from foveal.data.dataset import Dataset
from foveal.evaluation.chance import near_chance
from foveal.evaluation.latency import latency, median_seconds
from foveal.evaluation.mesh import NodeTally
from foveal.evaluation.seeker import SeekerTally
from foveal.evaluation.tally import Tally
from foveal.report import mesh_sections
from foveal.report.charts import Chart, line_chart
from foveal.report.confusion import Confusion
from foveal.report.page import write_page
from foveal.report.thumbnails import sample_at, short_name, thumbnail
from foveal.runtime.classifier import Classifier, Guess
from foveal.saving import MODEL_FILE

GALLERY = 12
FEWEST_IN_A_BIN = 5  # fewer samples say nothing about calibration


@dataclass(frozen=True)
class Subject:
    """A model, the `path` that loads it, and its tally on one `split` of the data. A run also has `metrics`."""

    model: Any
    path: Path | None
    dataset: Dataset
    split: str | None
    tally: Tally | SeekerTally | None
    metrics: Mapping[str, Any] | None = None


def write_report(subject: Subject, path: Path) -> None:
    model, tally, metrics = subject.model, subject.tally, subject.metrics or {}
    scores = tally.summary() if tally else {}
    sections: dict[str, Any] = {"learning": _learning_curves(metrics.get("history", []))}
    if isinstance(tally, Tally):
        sections |= {"labels": tally.classes.labels, "confusion": Confusion(tally.confusion).view()}
        sections["calibration"] = _calibration(tally)
    if isinstance(tally, NodeTally | SeekerTally):
        sections |= mesh_sections.sections(tally, subject.dataset)
        if tally.examples:
            result, frame = tally.examples[0]
            sections["latency"] = median_seconds(lambda: model.predict(frame.image, result.camera, copy=False))
    elif isinstance(model, Classifier):
        sections["mistakes"] = _gallery(tally, model, subject.dataset) if tally else []
        sections["latency"] = latency(model, next(iter(subject.dataset.splits.values())))
    write_page(
        "report.html",
        path,
        name=subject.path.resolve().name if subject.path else f"A {model.kind} model",
        subject=subject,
        scores=scores,
        metrics=metrics,
        notice=near_chance(scores),
        threads=kernels.threads(),
        **_model_file(subject.path),
        **sections,
    )


def _model_file(path: Path | None) -> dict[str, Any]:
    path = path and shipped.locate(path)
    file = path / MODEL_FILE if path and path.is_dir() else path
    return {"file": str(file or MODEL_FILE), "size": file.stat().st_size if file and file.is_file() else None}


def _learning_curves(history: list[dict[str, float]]) -> list[Chart]:
    def curves(name: str) -> dict[str, Any]:
        keys = {"training": name, "validation": f"validation_{name}"}
        return {line: [(at["epoch"], at[key]) for at in history if key in at] for line, key in keys.items()}

    titles = {"loss": "Loss", "accuracy": "Accuracy", "mean_iou": "Mean IoU"}
    charts = [line_chart(title, "epoch", curves(name), "y" * (name != "loss")) for name, title in titles.items()]
    return [chart for chart in charts if chart.lines]


def _calibration(tally: Tally) -> Chart:
    count, right, confidence = tally.bins[:, tally.bins[0] >= min(FEWEST_IN_A_BIN, max(tally.bins[0].max(), 1))]
    points = np.column_stack([confidence / count, right / count])
    return line_chart("Calibration: how often it is right", "its confidence", {"model": points}, "xy", whole=True)


def _gallery(tally: Tally, model: Classifier, dataset: Dataset) -> list[dict[str, Any]]:
    return [
        {
            "name": short_name(mistake.samples.name(mistake.row), dataset),
            "uri": thumbnail(sample_at(mistake.samples, mistake.row)),
            "truth": tally.classes.labels[mistake.truth],
            "top": Guess(mistake.probabilities, model.info).top(5),
        }
        for mistake in tally.mistakes.worst(GALLERY)
    ]
