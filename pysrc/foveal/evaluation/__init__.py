"""Scoring a predictor on labelled data."""

from collections.abc import Sequence
from typing import Any

from foveal.data.dataset import Dataset, Split
from foveal.data.pixels import Pixels
from foveal.errors import FovealError
from foveal.evaluation import mesh
from foveal.evaluation.seeker import SeekerTally
from foveal.evaluation.tally import Tally
from foveal.progress import bar
from foveal.runtime.classifier import Classifier

BATCH = 1024


def scored_splits(dataset: Dataset) -> list[Split]:
    """The test split if there is one, and otherwise everything."""
    if "test" in dataset.splits:
        return [dataset.splits["test"]]
    if dataset.missing_test:
        raise FovealError(dataset.missing_test)
    return list(dataset.splits.values())


def evaluate(
    model: Any, dataset: Dataset, splits: Sequence[Split], decoded: Pixels | None = None
) -> Tally | SeekerTally:
    """Samples reach the model exactly as in prediction. `decoded` has the graph's inputs for a lone split's store."""
    if (model.kind == "mesh") != (dataset.kind == "mesh"):
        raise FovealError(f"{dataset.name} holds {dataset.kind} data, and this is a {model.kind} model")
    if dataset.kind == "mesh":
        return mesh.evaluate(model, dataset, splits)
    return _classify(model, dataset, splits, decoded)


def _classify(model: Classifier, dataset: Dataset, splits: Sequence[Split], decoded: Pixels | None) -> Tally:
    tally = Tally(model.classes)
    with bar("scoring", sum(map(len, splits)), unit="sample") as progress:
        for split in splits:
            positions = dataset.positions_in(model.classes, split, "the model")
            for start in range(0, len(split), BATCH):
                rows = split.rows[start : start + BATCH]
                labels = positions[split.labels[rows]]
                if decoded is None:
                    probabilities = model.probabilities(split.samples.take(rows))
                else:
                    probabilities = model.from_graph_inputs(decoded[rows])
                tally.add(probabilities, labels)
                tally.mistakes.add(probabilities, labels, split.samples, rows)
                progress.update(len(rows))
    return tally
