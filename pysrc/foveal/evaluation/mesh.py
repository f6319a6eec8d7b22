"""Scoring a mesh model: each labelled node's class, or a seeker's offsets and finds."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from foveal.classes import Classes
from foveal.data.dataset import Dataset, Split
from foveal.data.frames import Decoding, Frames, Strays, report_strays
from foveal.errors import FovealError
from foveal.evaluation.curves import ThresholdCounts
from foveal.evaluation.seeker import SeekerTally
from foveal.evaluation.tally import Tally
from foveal.mesh.augment import Ground, ImageAugmentations, Spotlight
from foveal.mesh.config import Flavours, MeshConfig
from foveal.mesh.frames import LabelledFrame
from foveal.mesh.labels import Classification, Label, Palette, Seeker, classes_of, nearest_codes
from foveal.runtime.mesh import MeshPredictor
from foveal.runtime.mesh_frame import MeshFrame

EXAMPLES = 4  # frames, spread over the data, that a tally keeps for its report


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def intersection_over_union(confusion: NDArray[Any]) -> list[float | None]:
    """For each class of a [truth, guess] matrix; None for one that is neither present nor ever guessed."""
    unions = confusion.sum(axis=0) + confusion.sum(axis=1) - confusion.diagonal()
    return [float(right / union) if union else None for right, union in zip(confusion.diagonal(), unions, strict=True)]


def mean_iou(confusion: NDArray[Any]) -> float | None:
    return _mean(intersection_over_union(confusion))


class NodeTally(Tally):
    """A node of several classes counts as its first, except in the curves."""

    def __init__(self, classes: Classes, membership: NDArray[np.bool_]) -> None:
        super().__init__(classes)
        self.membership, self.frames, self.strays = membership, 0, Strays()
        self.thresholds = ThresholdCounts(len(classes))
        self.examples: list[tuple[MeshFrame, LabelledFrame]] = []

    def add_frame(self, result: MeshFrame, frame: LabelledFrame) -> None:
        assert frame.codes is not None
        codes = nearest_codes(frame.codes, result.pixels)
        probabilities, truth = result.probabilities[codes > 0], self.membership[codes[codes > 0]]
        self.add(probabilities, truth.argmax(axis=1))
        self.thresholds.add(probabilities, truth)
        self.frames += 1

    def summary(self) -> dict[str, Any]:
        scores = super().summary()
        per_class = scores.pop("per_class")
        for index, (row, iou) in enumerate(
            zip(per_class.values(), intersection_over_union(self.confusion), strict=True)
        ):
            row.update(iou=iou, ap=self.thresholds.average_precision(index))
        return {
            **scores,
            "frames": self.frames,
            "mean_iou": mean_iou(self.confusion),
            **{f"mean_{name}": _mean([row[name] for row in per_class.values()]) for name in ("precision", "recall")},
            "per_class": per_class,
            "confusion": self.confusion.tolist(),
            "unassigned_colours": [
                {"colour": list(rgb), "pixels": count} for rgb, count in self.strays.most_common(100)
            ],
        }


def _label_for(model: MeshPredictor, config: MeshConfig | None, name: str) -> Label:
    """The data's own colours and limits where it has a config, and otherwise those the model was trained with."""
    label = config.flavours.label if config else model.label
    if type(label) is not type(model.label):
        raise FovealError(f"{name} has {type(label).__name__} labels, but the model gives {type(model.label).__name__}")
    if isinstance(label, Seeker):
        return Seeker(cast(Seeker, model.label).scale, label.ratio)
    if not any(entry.colours for entry in label.classes):
        raise FovealError(f"{name} has no config.yaml to say which colour is which class; name one with --config")
    if not model.contract.is_multi_label:
        label.check_exclusive()
    return label


def _node_tally(model: MeshPredictor, label: Classification, name: str) -> NodeTally:
    """Classes are matched by name, or by position where a model.yaml has no names."""
    classes, listed = model.classes, classes_of(label)
    if "classes" in model.assumed and len(listed) == len(classes):
        classes = listed
    own = Palette(label).membership
    membership = np.zeros((len(own), len(classes)), bool)
    membership[:, [classes.index(entry, f"unlike {name}, the model") for entry in listed.labels]] = own
    return NodeTally(classes, membership)


def evaluate(model: MeshPredictor, dataset: Dataset, splits: Sequence[Split]) -> NodeTally | SeekerTally:
    """Each frame gets the mesh of its own height. A spotlight's target is drawn by the frame's position alone."""
    config = cast(Frames, splits[0].samples).config
    label, lit = _label_for(model, config, dataset.name), model.contract.orientation == "Spotlight"
    if config and "max_distance" in model.assumed:
        model = model.exact(max_distance=config.flavours.spec.max_distance)
    if config and "orientation" in model.assumed:
        lit = isinstance(config.flavours.orientation, Spotlight)
    model = model.exact()
    flavours = Flavours(model.spec, label, Spotlight() if lit else Ground(), ImageAugmentations())
    tally = SeekerTally(label, model.spec) if isinstance(label, Seeker) else _node_tally(model, label, dataset.name)
    strays, spacing = Strays(), sum(map(len, splits)) / EXAMPLES
    for split in splits:
        rows, decoding = split.rows.tolist(), Decoding(cast(Frames, split.samples).sources, flavours)
        for row, frame in zip(rows, decoding.stream(rows, "scoring"), strict=True):
            try:
                camera = flavours.orientation.pose(
                    frame.camera, frame.size, frame.spotlights, np.random.default_rng(row)
                )
                if camera:
                    is_due = tally.frames >= spacing * len(tally.examples)
                    is_example = is_due and (frame.codes is not None or len(frame.targets) > 0)
                    tally.add_frame(result := model.predict(frame.image, camera, copy=is_example), frame)
                    tally.examples += [(result, frame)] * is_example
            except FovealError as error:
                raise FovealError(f"{frame.name}: {error}") from None
        strays += decoding.strays
    report_strays(strays)
    if isinstance(tally, NodeTally):
        tally.strays = strays
    return tally
