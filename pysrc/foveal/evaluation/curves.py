"""One-against-rest curves for each class, in constant memory however many samples there are."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Thresholds are evenly spaced in log-odds, so that they stay fine near 0 and 1, where most probabilities lie.
BINS, LOG_ODDS_REACH = 8192, 16.0
POINTS = 1000

CURVES = (
    ("recall", "precision"),
    ("false_positive_rate", "recall"),
    ("informedness", "markedness"),
    *(("threshold", name) for name in ("precision", "recall", "f1", "informedness", "markedness", "matthews")),
)


class Curve(NamedTuple):
    x_name: str
    y_name: str
    points: NDArray[np.float64]
    """Rows of x, y and threshold."""


def _thinned(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """At most POINTS of the defined points, evenly spaced along the curve."""
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return points
    along = np.append(0, np.hypot(*np.diff(points[:, :2], axis=0).T).cumsum())
    return points[np.unique(np.searchsorted(along, np.linspace(0, along[-1], POINTS)))]


class ThresholdCounts:
    """How many samples of each class, and how many of the rest, pass each threshold."""

    def __init__(self, classes: int) -> None:
        self.counts = np.zeros((classes, 2, BINS), np.int64)

    def add(self, probabilities: NDArray[np.float32], truth: NDArray[np.bool_]) -> None:
        """Both are [N, classes], of labelled samples only."""
        with np.errstate(divide="ignore"):
            log_odds = np.nan_to_num(np.log(probabilities) - np.log1p(-probabilities.clip(max=1)), nan=-np.inf)
        bins = ((log_odds.clip(-LOG_ODDS_REACH, LOG_ODDS_REACH) / LOG_ODDS_REACH + 1) * (BINS / 2)).astype(np.intp)
        cells = (2 * np.arange(truth.shape[1]) + truth) * BINS + bins.clip(max=BINS - 1)
        np.add.at(self.counts.reshape(-1), cells.ravel(), 1)

    def measures(self, index: int) -> dict[str, NDArray[np.float64]]:
        """Each measure at every threshold, rising; NaN where it is undefined."""
        fp, tp = self.counts[index, :, ::-1].cumsum(axis=1, dtype=np.float64)[:, ::-1]
        tn, fn = fp[0] - fp, tp[0] - tp
        threshold = 1 / (1 + np.exp(-np.linspace(-LOG_ODDS_REACH, LOG_ODDS_REACH, BINS, endpoint=False)))
        with np.errstate(divide="ignore", invalid="ignore"):
            precision, recall, false_positive_rate = tp / (tp + fp), tp / (tp + fn), fp / (fp + tn)
            return {
                "threshold": np.append(0, threshold[1:]),
                "precision": precision,
                "recall": recall,
                "false_positive_rate": false_positive_rate,
                "f1": 2 * tp / (2 * tp + fp + fn),
                "informedness": recall - false_positive_rate,
                "markedness": precision + tn / (tn + fn) - 1,
                "matthews": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
            }

    def average_precision(self, index: int) -> float:
        measures = self.measures(index)
        return float(-np.diff(measures["recall"], append=0) @ np.nan_to_num(measures["precision"]))

    def curves(self, index: int) -> list[Curve]:
        values = self.measures(index)
        return [Curve(x, y, _thinned(np.column_stack([values[x], values[y], values["threshold"]]))) for x, y in CURVES]
