"""A confusion matrix, arranged for reading however many classes it has."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foveal.report.thumbnails import heat_map

MOST_LABELLED = 20  # rows in the matrix that has names and numbers


class Pair(NamedTuple):
    truth: int
    guess: int
    times: int
    share: float  # of the true class's samples


@dataclass(frozen=True)
class Confusion:
    counts: NDArray[np.int64]  # [truth, guess]

    @property
    def shares(self) -> NDArray[np.float64]:
        return self.counts / self.counts.sum(axis=1, keepdims=True).clip(1)

    def mix_ups(self) -> list[Pair]:
        """Every kind of mistake, the commonest first."""
        truths, guesses = np.nonzero(self.counts)
        truths, guesses = truths[truths != guesses], guesses[truths != guesses]
        columns = truths, guesses, self.counts[truths, guesses], self.shares[truths, guesses]
        order = np.argsort(-columns[2], kind="stable")
        return list(map(Pair, *(column[order].tolist() for column in columns)))

    def labelled(self, mix_ups: list[Pair]) -> list[int]:
        """All the classes if they are few. Otherwise the most confused, each beside those that it is confused with."""
        if len(self.counts) <= MOST_LABELLED:
            return list(range(len(self.counts)))
        families: list[list[int]] = []
        for pair in mix_ups:
            related = [family for family in families if pair.truth in family or pair.guess in family]
            joined = list(dict.fromkeys([*(member for family in related for member in family), *pair[:2]]))
            grown = [*(family for family in families if family not in related), joined]
            if sum(map(len, grown)) > MOST_LABELLED:
                break
            families = grown
        return [member for family in sorted(families, key=len, reverse=True) for member in family]

    def view(self) -> dict[str, object]:
        """What confusion.html shows. Shades are square roots, since most mistakes are a small share of their row."""
        mix_ups, shades = self.mix_ups(), np.sqrt(self.shares)
        chosen, is_large = self.labelled(mix_ups), len(self.counts) > MOST_LABELLED
        truths, guesses = np.nonzero(self.counts)
        return {
            "pairs": mix_ups[: max(6, 3 * len(chosen) // 4)],
            "rival": {pair.truth: pair.guess for pair in reversed(mix_ups)},
            "weakest": np.lexsort([self.shares.diagonal(), ~self.counts.any(axis=1)]).tolist(),
            "chosen": chosen,
            "rows": [[(int(self.counts[i, j]), float(shades[i, j])) for j in chosen] for i in chosen],
            "overview": heat_map(np.sqrt(shades)) if is_large else None,
            "cells": np.column_stack([truths, guesses, self.counts[truths, guesses]]).tolist() if is_large else [],
        }
