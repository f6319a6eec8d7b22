"""What tasks share when each sample has one class: the loss, the scores and calibration."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from foveal.classes import Classes
from foveal.data.dataset import Dataset, Split
from foveal.errors import FovealError
from foveal.losses import focal_loss
from foveal.training.recipe import ClassifierRecipe
from foveal.training.task import Calibration, ExportOptions, Task

CALIBRATION_SAMPLES = 20_000
EXAMPLES = 7  # samples that a run keeps, to check its exports on
UNSURE_SHARE = 0.01  # of the right answers in validation


class ClassifierTask[R: ClassifierRecipe](Task[R]):
    class_weights: Tensor | None = None

    @classmethod
    def check(cls, dataset: Dataset) -> None:
        labels, counts = dataset.classes.labels, dataset.splits["train"].counts(len(dataset.classes))
        if not counts.all():
            raise FovealError(f"{dataset.name}: class {labels[counts.argmin()]!r} has no training samples")
        if len(labels) < 2:
            raise FovealError(f"{dataset.name} has only the class {labels[0]!r}, and training needs two or more")

    def prepare(self, train: Split) -> None:
        if self.recipe.balance == "batch" and self.recipe.loss != "focal":
            raise FovealError("balance: batch needs loss: focal")
        if self.recipe.balance == "classes":
            counts = train.counts(len(self.classes))
            self.class_weights = torch.from_numpy(counts.mean() / counts.clip(1)).float()

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        if self.class_weights is not None:
            self.class_weights = self.class_weights.to(output.device)
        if self.recipe.loss == "focal":
            balance = "batch" if self.recipe.balance == "batch" else self.class_weights
            return focal_loss(output, target, self.recipe.gamma, balance=balance)
        smoothing = self.recipe.label_smoothing
        losses = functional.cross_entropy(output, target, ignore_index=-1, reduction="none", label_smoothing=smoothing)
        return (losses if self.class_weights is None else losses * self.class_weights[target]).mean()

    def score(self, results: Iterator[tuple[Tensor, Tensor]]) -> dict[str, float]:
        count = right = loss = 0.0
        for output, target in results:
            count += len(target)
            right += (output.argmax(1) == target).sum().item()
            loss += self.loss(output, target).item() * len(target)
        return {"loss": loss / count, "accuracy": right / count}

    def kept(self, options: ExportOptions) -> tuple[list[int] | None, Classes]:
        """The outputs that an export keeps, or None for all of them; and their classes."""
        if not options.classes:
            return None, self.classes
        chosen = self.classes.choose(options.classes, "the model")
        return chosen, self.classes.take(chosen)

    def calibrate(self, results: Iterator[tuple[Tensor, Tensor]]) -> Calibration:
        """The temperature under which the validation labels are most likely (Guo et al. 2017)."""
        logits, target = (torch.cat(column).cpu() for column in zip(*results, strict=True))
        every = -(-len(target) // CALIBRATION_SAMPLES)
        logits, target = logits[::every], target[::every]
        # A few samples may all be right, which would drive the temperature to zero. So, as Platt did, suppose
        # that one more might have gone to the runner-up.
        doubt = 1 / (len(target) + 2)
        rival = logits.scatter(1, target[:, None], -torch.inf).argmax(1)

        def surprise(temperature: float) -> float:
            scaled = (logits / temperature).log_softmax(1)
            return float((1 - doubt) * functional.nll_loss(scaled, target) + doubt * functional.nll_loss(scaled, rival))

        temperature = min(np.geomspace(0.1, 10, 81).tolist(), key=surprise)
        confidence, guess = (logits / temperature).softmax(1).max(1)
        right = confidence[guess == target]
        return Calibration(temperature, float(right.quantile(UNSURE_SHARE).clamp(0.5, 0.9)) if len(right) else 0.9)


class Probabilities(nn.Module):
    """Logits to calibrated probabilities, over all the classes or the `chosen` ones."""

    def __init__(self, calibration: Calibration, chosen: list[int] | None) -> None:
        super().__init__()
        self.gain, self.chosen = 1 / calibration.temperature, None if chosen is None else torch.tensor(chosen)

    def forward(self, logits: Tensor) -> Tensor:
        return ((logits if self.chosen is None else logits.index_select(1, self.chosen)) * self.gain).softmax(1)
