"""Models that give one class to each sample."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foveal.runtime.metadata import ModelInfo
from foveal.runtime.predictor import Predictor
from foveal.runtime.session import Session

type Probabilities = NDArray[np.float32]

BATCH = 64  # larger ones spill out of the processor's cache
# The floor keeps every class that is in the running above zero, however the model scorns it.
LEAST = float(np.finfo(np.float32).tiny)


class Prediction(NamedTuple):
    label: str
    id: int
    probability: float


class Guess:
    """The most probable class for one sample, with `probabilities` for all of them."""

    __slots__ = ("_best", "_info", "probabilities")

    def __init__(self, probabilities: Probabilities, info: ModelInfo) -> None:
        self.probabilities, self._info, self._best = probabilities, info, int(probabilities.argmax())

    @property
    def blank(self) -> bool:
        """Whether nothing was drawn. Every probability is then 0, the label "blank" and the id -1."""
        return not self.probabilities[self._best]

    @property
    def label(self) -> str:
        return "blank" if self.blank else self._info.classes.labels[self._best]

    @property
    def id(self) -> int:
        return -1 if self.blank else self._info.classes.ids[self._best]

    @property
    def probability(self) -> float:
        return float(self.probabilities[self._best])

    @property
    def unsure(self) -> bool:
        """Whether the model is less confident than it was of nearly all its right answers in validation."""
        return self.probability < self._info.unsure_below

    def top(self, count: int = 5) -> list[Prediction]:
        """The most probable classes, best first. Those ruled out by `classes` are left off."""
        classes, order = self._info.classes, np.argsort(-self.probabilities, kind="stable")[: max(count, 0)].tolist()
        ranked = [Prediction(classes.labels[i], classes.ids[i], float(self.probabilities[i])) for i in order]
        return [prediction for prediction in ranked if prediction.probability > 0]

    def __repr__(self) -> str:
        return f"Guess(label={self.label!r}, id={self.id}, probability={self.probability:.4f})"


@dataclass(frozen=True)
class NamedGuess:
    name: str
    guess: Guess
    top: int
    key: str | None = None  # the input's own identifier for the sample
    batch: Any = ()  # the sample is `batch[row]`
    row: int = 0

    def record(self) -> dict[str, Any]:
        predictions = [prediction._asdict() for prediction in self.guess.top(self.top)]
        record = {"input": self.name, "predictions": predictions, "unsure": self.guess.unsure}
        return record | ({"blank": True} if self.guess.blank else {}) | ({"key_id": self.key} if self.key else {})

    def text(self) -> str:
        if self.guess.blank:
            return f"{self.name}  blank"
        lines = [f"{prediction.probability:7.2%}  {prediction.label}" for prediction in self.guess.top(self.top)]
        lines[0] += "  (unsure)" * self.guess.unsure
        return f"{self.name}  {lines[0]}" if self.top == 1 else "\n".join([self.name, *lines])


class Classifier(Predictor):
    def __init__(self, session: Session) -> None:
        self.session, self.info = session, session.info
        self.kind, self.classes, self.device = self.info.kind, self.info.classes, session.device

    @abstractmethod
    def _score_one(self, sample: Any) -> Probabilities:
        """[classes]"""

    @abstractmethod
    def _score_batch(self, batch: Any) -> Probabilities:
        """[N, classes]"""

    def predict(self, sample: Any, classes: Iterable[str] | None = None) -> Guess:
        """The guess for one sample, among all the model's classes or the named ones."""
        scores = self._score_one(sample)
        if classes is not None or scores.item(scores.argmin()) < LEAST:  # looking costs less than doing
            scores = self._among(scores, classes)
        return Guess(scores, self.info)

    def probabilities(self, batch: Any, classes: Iterable[str] | None = None) -> Probabilities:
        """[N, classes], with a column for each of `labels`."""
        return self._among(self._score_batch(batch), classes)

    def from_graph_inputs(self, images: NDArray[np.uint8]) -> Probabilities:
        """`probabilities`, for pictures that are already as this model would feed them to its graph."""
        scores = [self.session.run({"image": images[start : start + BATCH]}) for start in range(0, len(images), BATCH)]
        return self._among(np.concatenate(scores), None)

    def _among(self, probabilities: Probabilities, classes: Iterable[str] | None) -> Probabilities:
        if classes is None:
            return np.maximum(probabilities, LEAST, out=probabilities)
        chosen, kept = self.classes.choose(classes, "the model"), np.zeros_like(probabilities)
        kept[..., chosen] = np.maximum(probabilities[..., chosen], LEAST)
        return kept / kept.sum(-1, keepdims=True)
