"""Classification metrics, accumulated batch by batch in constant memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foveal.classes import Classes
from foveal.evaluation.mistakes import Mistakes

CONFIDENCE_BINS = 15


def fraction(part: float | np.number, whole: float | np.number) -> float | None:
    return float(part / whole) if whole else None


class Tally:
    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        self.confusion = np.zeros((len(classes), len(classes)), np.int64)  # [truth, guess]
        self.blanks = np.zeros(len(classes), np.int64)  # drawings with nothing in them, which get no guess
        self.ranks = np.zeros(4, np.int64)  # how often the truth came first, second, third or lower
        self.bins = np.zeros((3, CONFIDENCE_BINS))  # by confidence: samples, right answers, summed confidence
        self.mistakes = Mistakes()

    def add(self, probabilities: NDArray[np.float32], labels: NDArray[Any]) -> None:
        if not (drawn := probabilities.any(1)).all():
            np.add.at(self.blanks, labels[~drawn], 1)
            self.ranks[3] += np.count_nonzero(~drawn)
            probabilities, labels = probabilities[drawn], labels[drawn]
        guesses, confidence = probabilities.argmax(1), probabilities.max(1)
        np.add.at(self.confusion, (labels, guesses), 1)
        truth = np.take_along_axis(probabilities, labels[:, None], 1)
        # Ties go to the earlier class, as they do in argmax.
        earlier = np.arange(len(self.classes)) < labels[:, None]
        ahead = np.where(earlier, probabilities >= truth, probabilities > truth).sum(1)
        self.ranks += np.bincount(ahead.clip(max=3), minlength=4)
        bins = (confidence * CONFIDENCE_BINS).astype(np.int64).clip(0, CONFIDENCE_BINS - 1)
        self.bins += [np.bincount(bins, weights, CONFIDENCE_BINS) for weights in (None, guesses == labels, confidence)]

    def summary(self) -> dict[str, Any]:
        """Fractions are 0 to 1, or None where nothing was counted."""
        count = int(self.ranks.sum())
        right, actual, guessed = self.confusion.diagonal(), self.confusion.sum(1) + self.blanks, self.confusion.sum(0)
        return {
            "count": count,
            "accuracy": fraction(self.ranks[0], count),
            "top3": fraction(self.ranks[:3].sum(), count),
            "map3": fraction((self.ranks[:3] / [1, 2, 3]).sum(), count),
            "calibration_error": fraction(abs(self.bins[1] - self.bins[2]).sum(), count),
            "per_class": {
                label: {
                    "id": self.classes.ids[i],
                    "count": int(actual[i]),
                    "precision": fraction(right[i], guessed[i]),
                    "recall": fraction(right[i], actual[i]),
                }
                for i, label in enumerate(self.classes.labels)
            },
        }
