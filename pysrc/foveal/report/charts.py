"""The geometry of a line chart. The macro `chart` in parts.html draws it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

MOST_POINTS = 120


class Line(NamedTuple):
    name: str
    points: list[list[float]]
    hue: int  # which of the style sheet's series colours


class Tick(NamedTuple):
    place: float
    text: str


@dataclass(frozen=True)
class Chart:
    """Places are in the SVG's own units."""

    left: ClassVar = 48
    right: ClassVar = 384
    top: ClassVar = 10
    bottom: ClassVar = 214

    title: str
    x_title: str
    lines: list[Line]
    x_ticks: list[Tick]
    y_ticks: list[Tick]


def round_steps(low: float, high: float) -> NDArray[np.float64]:
    """About five round numbers that span the range."""
    rough = (high - low) / 5 if high - low > 1e-9 else 0.1
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    last = math.ceil(high / step - 1e-6)
    return np.arange(min(math.floor(low / step + 1e-6), last - 1), last + 1) * step


def line_chart(
    title: str, x_title: str, series: Mapping[str, ArrayLike], shares: str = "", whole: bool = False
) -> Chart:
    """Each series is rows of x and y. `shares` names the axes that show percentages, and `whole` runs y from 0 to 1."""
    arrays = [np.reshape(np.asarray(points, float), (-1, 2)) for points in series.values()]
    arrays = [points[np.isfinite(points).all(axis=1)] for points in arrays]
    xs, ys = np.vstack([*arrays, np.empty((0, 2))]).T
    x_steps = round_steps(0, 1 if "x" in shares else xs.max(initial=0) or 1)
    y_steps = round_steps(0, 1) if whole or not len(ys) else round_steps(ys.min(), ys.max())

    def across(x: ArrayLike) -> NDArray[np.float64]:
        return np.interp(np.asarray(x), x_steps[[0, -1]], (Chart.left, Chart.right)).round(1)

    def up(y: ArrayLike) -> NDArray[np.float64]:
        return np.interp(np.asarray(y), y_steps[[0, -1]], (Chart.bottom, Chart.top)).round(1)

    def ticks(steps: NDArray[np.float64], places: NDArray[np.float64], axis: str) -> list[Tick]:
        texts = [f"{step * 100:g}%" if axis in shares else f"{step:g}" for step in steps]
        return list(map(Tick, places.tolist(), texts))

    lines = []
    for hue, (name, points) in enumerate(zip(series, arrays, strict=True)):
        if len(points):
            x, y = points[np.linspace(0, len(points) - 1, min(len(points), MOST_POINTS)).astype(int)].T
            lines.append(Line(name, np.column_stack([across(x), up(y)]).tolist(), hue))
    return Chart(title, x_title, lines, ticks(x_steps, across(x_steps), "x"), ticks(y_steps, up(y_steps), "y"))
