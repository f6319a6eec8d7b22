"""Keeping a classifier's most confident wrong answers, in constant memory."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foveal.data.dataset import Rows, Samples

KEPT = 200


class Mistake(NamedTuple):
    confidence: float
    truth: int
    guess: int
    probabilities: NDArray[np.float32]
    samples: Samples
    row: int


class Mistakes:
    def __init__(self) -> None:
        self.kept: list[Mistake] = []  # most confident first

    def add(self, probabilities: NDArray[np.float32], labels: NDArray[Any], samples: Samples, rows: Rows) -> None:
        guesses, confidence = probabilities.argmax(1), probabilities.max(1)
        least = self.kept[-1].confidence if len(self.kept) == KEPT else 0  # a blank drawing is no guess
        self.kept += [
            Mistake(
                float(confidence[i]), int(labels[i]), int(guesses[i]), probabilities[i].copy(), samples, int(rows[i])
            )
            for i in np.flatnonzero((guesses != labels) & (confidence > least))
        ]
        self.kept = sorted(self.kept, key=lambda mistake: -mistake.confidence)[:KEPT]

    def worst(self, count: int) -> list[Mistake]:
        """Each pair of classes has a turn before any has a second, or one bad sign's frames would be all there is."""
        seen, turns = Counter[tuple[int, int]](), []
        for mistake in self.kept:
            turns.append(seen[mistake.truth, mistake.guess])
            seen[mistake.truth, mistake.guess] += 1
        return [self.kept[i] for i in sorted(np.argsort(turns, kind="stable")[:count])]
