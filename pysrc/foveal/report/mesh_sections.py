"""The parts of a page that only meshes have: frames with their nodes, curves for each class, a seeker's offsets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foveal.data.dataset import Dataset
from foveal.evaluation.mesh import NodeTally
from foveal.evaluation.seeker import SeekerTally
from foveal.mesh.frames import LabelledFrame
from foveal.mesh.labels import Classification, nearest_codes
from foveal.mesh.overlay import class_colours, draw_nodes
from foveal.report.charts import line_chart
from foveal.report.thumbnails import FRAME_SIDE, Shown, heat_map, short_name, thumbnail
from foveal.runtime.mesh_frame import MeshFrame

POOLED = 7  # hourglass bins to a pixel


def node_colours(membership: NDArray[np.bool_], colours: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """RGBA for nodes' labels [P, classes]: that of a node's first class, or clear where it has none."""
    return np.column_stack([colours[membership.argmax(axis=1)], 255 * membership.any(axis=1)]).astype(np.uint8)


def legend(labels: tuple[str, ...], colours: NDArray[np.uint8]) -> dict[str, str]:
    return {label: "#" + bytes(colour).hex() for label, colour in zip(labels, colours, strict=True)}


def sections(tally: NodeTally | SeekerTally, dataset: Dataset) -> dict[str, Any]:
    frames = []
    for result, frame in tally.examples:
        name = short_name(frame.name, dataset)
        if isinstance(tally, NodeTally):
            frames.append(Shown(f"Labels: {name}", thumbnail(_labelled(result, frame, tally), FRAME_SIDE)))
        frames.append(Shown(f"Predicted: {name}", thumbnail(result.overlay(frame.image), FRAME_SIDE)))
    return {"frames": frames, **(_classes(tally) if isinstance(tally, NodeTally) else _offsets(tally))}


def _colours(result: MeshFrame) -> NDArray[np.uint8]:
    assert isinstance(result.contract.label, Classification)
    return class_colours(result.contract.label)


def _labelled(result: MeshFrame, frame: LabelledFrame, tally: NodeTally) -> Any:
    assert frame.codes is not None
    colours = node_colours(tally.membership[nearest_codes(frame.codes, result.pixels)], _colours(result))
    return draw_nodes(frame.image, result.pixels, result.neighbours, colours)


def _classes(tally: NodeTally) -> dict[str, Any]:
    labels = tally.classes.labels
    curves = {label: tally.thresholds.curves(index) for index, label in enumerate(labels)}

    def chart(title: str, x_name: str, y_name: str) -> Any:
        series = {
            label: next(curve.points[:, :2] for curve in own if curve[:2] == (x_name, y_name))
            for label, own in curves.items()
        }
        return line_chart(title, x_name.replace("_", " "), series, "xy", whole=True)

    return {
        "legend": legend(labels, _colours(tally.examples[0][0])) if tally.examples else {},
        "class_curves": [
            chart("Precision", "recall", "precision"),
            chart("Recall (ROC)", "false_positive_rate", "recall"),
            chart("F1", "threshold", "f1"),
        ],
    }


def _offsets(tally: SeekerTally) -> dict[str, Any]:
    side = len(tally.hourglass) // POOLED
    pooled = tally.hourglass[: side * POOLED, : side * POOLED].reshape(side, POOLED, side, POOLED).sum(axis=(1, 3))
    errors = np.sort(tally.errors)
    found = np.column_stack([errors, np.arange(1, len(errors) + 1) / max(tally.targets, 1)])
    return {
        "hourglass": heat_map(np.sqrt(pooled / pooled.max(axis=0).clip(1))[::-1]),
        "finds": line_chart("Objects found", "within so many widths", {"found": found}, "y", whole=True),
    }
