"""Compared models as a picture: a line for each, across a panel for the score and one for each cost."""

import io
import os
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator, PercentFormatter

from foveal.evaluation.comparison import MEASURES, Row, measure_of
from foveal.report.comparison import COSTS, cells
from foveal.saving import write_atomically
from foveal.text import printable

ACCENT, GREY, SOFT, INK, STRIPE = "#635bf0", "#aeb2c4", "#666a7d", "#191a23", "#f6f6f9"
LONGEST_NAME = 40


def write_plot(rows: list[Row], path: Path) -> None:
    """Unlike a scatter plot's labels, these cannot collide, however many models there are and however alike."""
    figure = Figure(
        figsize=(11, 1.1 + 0.34 * len(rows)), dpi=120, layout=ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.1)
    )
    panels = figure.subplots(1, 1 + len(COSTS), sharey=True, width_ratios=[1.7] + [1] * len(COSTS))
    measure = measure_of(rows[0])
    _scores(panels[0], rows, measure)
    for axes, key in zip(panels[1:], COSTS, strict=True):
        _costs(axes, rows, key)
    for axes, title in zip(panels, [MEASURES[measure], *COSTS.values()], strict=True):
        axes.set_title(title, loc="left", fontsize=11, weight="bold", color=INK)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0, labelsize=9, labelcolor=SOFT)
        for place in range(0, len(rows), 2):
            axes.axhspan(place - 0.5, place + 0.5, color=STRIPE, linewidth=0, zorder=0)
    panels[0].set_yticks(range(len(rows)), _names(rows), parse_math=False)
    panels[0].tick_params("y", labelsize=10, labelcolor=INK, pad=8)
    panels[0].set_ylim(len(rows) - 0.5, -0.5)

    figure.savefig(picture := io.BytesIO(), format=path.suffix[1:].lower())
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, picture.getvalue())


def _scores(axes: Axes, rows: list[Row], measure: str) -> None:
    spans = {i: row["interval"] or [row[measure]] * 2 for i, row in enumerate(rows) if row[measure] is not None}
    for place, span in spans.items():
        score = rows[place][measure]
        axes.plot(span, [place] * 2, color=GREY, linewidth=2, alpha=0.7, solid_capstyle="round")
        axes.plot(score, place, "o", color=ACCENT if score == max(rows[i][measure] for i in spans) else SOFT)
    ends = [end for span in spans.values() for end in span] or [0, 1]
    low, high, reach = min(ends), max(ends), max(max(ends) - min(ends), 0.01)
    axes.set_xlim(low - 0.05 * reach, high + 0.45 * reach)
    steps = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, low + reach)
    axes.set_xticks([step for step in steps if max(low - 0.05 * reach, 0) <= step <= min(high + 0.1 * reach, 1.0001)])
    axes.xaxis.set_major_formatter(PercentFormatter(1, int(reach < 0.05)))
    if any(row["interval"] for row in rows):
        axes.set_xlabel("lines are 95% intervals", fontsize=9, color=SOFT)
    _figures(axes, rows, MEASURES[measure])


def _costs(axes: Axes, rows: list[Row], key: str) -> None:
    """Bars on a plain scale from zero, so that twice as long means twice as much."""
    values = {place: row[key] for place, row in enumerate(rows) if row[key]}
    colours = [ACCENT if value == min(values.values()) else GREY for value in values.values()]
    axes.barh(list(values), list(values.values()), 0.42, color=colours, edgecolor=colours, linewidth=1)
    axes.set(xlim=(0, 1.9 * max(values.values(), default=1)), xticks=[])
    _figures(axes, rows, COSTS[key])


def _figures(axes: Axes, rows: list[Row], title: str) -> None:
    for place, row in enumerate(rows):
        text = cells(row)[title]
        axes.text(0.97, place, text, transform=axes.get_yaxis_transform(), ha="right", va="center", color=INK)


def _names(rows: list[Row]) -> list[str]:
    """From the folder that they all share. A path that is still too long keeps its end."""
    paths = [os.path.abspath(row["run"]) for row in rows]
    shared = os.path.commonpath([os.path.dirname(path) for path in paths])
    names = [printable(os.path.relpath(path, shared)) for path in paths]
    return [name if len(name) <= LONGEST_NAME else "…" + name[1 - LONGEST_NAME :] for name in names]
