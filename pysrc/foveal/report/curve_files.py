"""What `foveal eval --curves` writes: a mesh model's scores as PNG and CSV files."""

import csv
import re
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from foveal.evaluation.curves import Curve
from foveal.evaluation.mesh import NodeTally
from foveal.evaluation.seeker import SeekerTally
from foveal.text import spreadsheet_cell


def _plot_curve(axes: Axes, curve: Curve) -> None:
    axes.plot(curve.points[:, 0], curve.points[:, 1])
    axes.set(xlabel=curve.x_name.replace("_", " "), ylabel=curve.y_name.replace("_", " "))
    axes.update_datalim([(0, 0), (1, 1)])
    axes.grid(visible=True, alpha=0.3)


def _plot_hourglass(axes: Axes, tally: SeekerTally) -> None:
    """Predicted against true offsets, with each true value's column scaled by its maximum."""
    shades = tally.hourglass / tally.hourglass.max(axis=0).clip(1)
    axes.imshow(shades, origin="lower", extent=(-1, 1, -1, 1), cmap="magma", interpolation="antialiased")
    axes.set(xlabel="true offset", ylabel="predicted offset")


def _write_percentages(path: Path, labels: tuple[str, ...], confusion: NDArray[np.int64], axis: int) -> None:
    names = list(map(spreadsheet_cell, labels))
    percentages = 100 * confusion / confusion.sum(axis=axis, keepdims=True).clip(1)
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = ([name, *row] for name, row in zip(names, percentages.round(3).tolist(), strict=True))
        csv.writer(file).writerows([["true \\ predicted", *names], *rows])


def write_curves(tally: NodeTally | SeekerTally, folder: Path) -> None:
    """For each class, nine curves as CSV and together as a PNG, and the confusion matrix; or a seeker's hourglass."""
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(tally, SeekerTally):
        figure = Figure(figsize=(7, 7), layout="constrained")
        _plot_hourglass(figure.subplots(), tally)
        figure.savefig(folder / "hourglass.png")
        return
    _write_percentages(folder / "confusion-by-row.csv", tally.classes.labels, tally.confusion, axis=1)
    _write_percentages(folder / "confusion-by-column.csv", tally.classes.labels, tally.confusion, axis=0)
    for index, label in enumerate(tally.classes.labels):
        stem, figure = f"{index}-" + re.sub(r"\W+", "_", label)[:60], Figure(figsize=(11, 10))
        figure.suptitle(label, parse_math=False)
        grid = figure.subplots(3, 3, gridspec_kw={"wspace": 0.3, "hspace": 0.25, "top": 0.94, "bottom": 0.06})
        for axes, curve in zip(grid.flat, tally.thresholds.curves(index), strict=True):
            _plot_curve(axes, curve)
            path = folder / f"{stem}-{curve.y_name}-by-{curve.x_name}.csv"
            np.savetxt(path, curve.points, "%.9g", ",", header="x,y,threshold", comments="")
        figure.savefig(folder / f"{stem}.png")
