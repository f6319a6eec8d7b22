"""Training `svm` and `bag-of-features`. Batches, examples and export are those of the task for the kind of input."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from foveal.data.dataset import Dataset, Split
from foveal.errors import FovealError
from foveal.nn.svm import Svm, SvmSettings
from foveal.progress import say, warn
from foveal.training import sketch_defaults, svm_fitting
from foveal.training.classifier import ClassifierTask
from foveal.training.picture_defaults import AUGMENTATION
from foveal.training.pictures import PictureRecipe, PictureTask
from foveal.training.recipe import Choices, ClassifierRecipe, Effort, Settings
from foveal.training.sketches import SketchRecipe, SketchTask
from foveal.training.solving import Solution, Solvable
from foveal.training.task import Calibration
from foveal.yaml_files import convert, merged

BATCH = 32  # whose descriptors fit in the processor's cache
MOST_VALIDATION = 4000  # samples that the grid search is judged on
MOST_FEATURES = 1 << 29  # values, over all the samples
PASSES = {"quick": 1, "standard": 2, "best": 5}
SEARCH: dict[str, Settings] = {"quick": {"C": [10], "gamma": [2]}, "standard": {}, "best": {"most_samples": 13_000}}


class _SvmTask(Solvable, ClassifierTask[Any]):
    """An epoch is one copy of each sample for the machine to learn from: first as it is, and then augmented."""

    network: Svm
    unused = frozenset(ClassifierRecipe.__struct_fields__) - {*Choices.__struct_fields__, "model", "epochs"}

    @classmethod
    def shared_defaults(cls, dataset: Dataset, effort: Effort, chosen: Settings, passes: int) -> Settings:
        """At most that many `passes`. A new sample teaches more than a copy, so copies only fill what room is left."""
        if stray := sorted(cls.unused & chosen.keys()):
            raise FovealError(f"{stray[0]} is a setting for neural networks, and an SVM has no use for it")
        room = convert(merged({"svm": SEARCH[effort]}, chosen)["svm"], SvmSettings, "svm").most_samples
        return {"epochs": min(max(room // len(dataset.splits["train"]), 1), passes), "svm": SEARCH[effort]}

    def build_network(self) -> nn.Module:
        return Svm(self.recipe.size, len(self.classes), self.recipe.svm)

    def check_recipe(self, dataset: Dataset) -> None:
        settings, epochs, classes = self.recipe.svm, self.recipe.epochs, len(self.classes)
        if 2 * classes * epochs > settings.most_samples:
            raise FovealError(
                f"an SVM learns from at most {settings.most_samples:,} samples, too few for {classes:,} classes and "
                f"{epochs:,} epochs; use a neural model, or raise most_samples under svm in --config"
            )
        samples = min(len(dataset.splits["train"]) * epochs, settings.most_samples)
        keypoints, width = settings.grid**2, self.network.descriptors.width
        if (BATCH * settings.words or samples * width) * keypoints > MOST_FEATURES:
            raise FovealError(f"{keypoints:,} keypoints would take too much memory; lower grid under svm in --config")

    @torch.no_grad()
    def solve(self, dataset: Dataset) -> Solution:
        recipe, network, whole = self.recipe, self.network, dataset.splits["train"]
        train = _evenly(whole, recipe.svm.most_samples // recipe.epochs, recipe.seed)
        if len(train) < len(whole):
            warn(
                f"An SVM's memory grows with the square of its samples, so it learns from {len(train):,} of the "
                f"{len(whole):,}. A neural model would use them all"
            )
        say(f"Fitting {recipe.model} to {len(train) * recipe.epochs:,} samples on cpu")
        if recipe.svm.words:
            draw = partial(svm_fitting.some_descriptors, network, len(train))
            svm_fitting.learn_vocabulary(network, self._gathered(draw, train, 1)[0].flatten(0, 1), recipe.seed)
        machines = svm_fitting.machines(network, *self._gathered(network.features, train, recipe.epochs))
        if "validation" not in dataset.splits:  # with nothing to choose by, the first setting stands
            return Solution(Calibration(), [next(machines)])
        return self._best_of(machines, _evenly(dataset.splits["validation"], MOST_VALIDATION, recipe.seed))

    def _best_of(self, machines: Iterator[dict[str, float]], validation: Split) -> Solution:
        """By the calibrated loss, which is a steadier guide than the accuracy on a few hundred samples."""
        network, search = self.network, list[dict[str, float]]()
        features, labels = self._gathered(network.features, validation, 1)
        for setting in machines:
            scores = network.scores(features)
            calibration = self.calibrate(iter([(scores, labels)]))
            loss = functional.cross_entropy(scores / calibration.temperature, labels).item()
            accuracy = (scores.argmax(1) == labels).float().mean().item()
            if all(loss < trial["validation_loss"] for trial in search):
                best = calibration, network.state_dict()
            search.append(setting | {"validation_loss": loss, "validation_accuracy": accuracy})
            tried = "".join(f"{name} {setting[name]:<5g}" for name in ("C", "gamma") if name in setting)
            say(f"{tried}validation loss {loss:.4f}  validation accuracy {accuracy:.4f}")
        network.load_state_dict(best[1])
        return Solution(best[0], sorted(search, key=lambda trial: trial["validation_loss"]))

    def _gathered(self, describe: Callable[[Tensor], Tensor], split: Split, epochs: int) -> tuple[Tensor, Tensor]:
        """What `describe` makes of each copy of each sample, and their labels."""
        feed = self.feeder(split)
        # Filled in place: small results kept between large temporaries would fragment the heap by gigabytes.
        results = torch.empty(epochs, len(split), *describe(*feed(split.rows[:1], None).inputs).shape[1:])
        labels = torch.empty(epochs, len(split), dtype=torch.int64)
        for copy, epoch in enumerate((None, *range(epochs - 1))):
            for start in range(0, len(split), BATCH):
                some = slice(start, start + BATCH)
                inputs, target = feed(split.rows[some], epoch)
                results[copy, some], labels[copy, some] = describe(*inputs), target
        return results.flatten(0, 1), labels.flatten()


class SketchSvmRecipe(SketchRecipe, frozen=True, kw_only=True):
    svm: SvmSettings = SvmSettings()


class SketchSvmTask(_SvmTask, SketchTask):
    recipe_type = SketchSvmRecipe

    @classmethod
    def defaults(cls, dataset: Dataset, effort: Effort, chosen: Settings) -> Settings:
        mirror = effort != "quick" and sketch_defaults.survives_mirroring(dataset.splits["train"])
        if effort == "best":
            jitter = {name: reach / 2 for name, reach in sketch_defaults.JITTER.items()} | {"mirror": 0.6 * mirror}
        else:
            jitter = {"mirror": float(mirror)}
        passes = PASSES[effort] if any(jitter.values()) else 1
        view = {"size": 64, "pen": 1.5, "margin": 2, "augmentation": jitter}
        return cls.shared_defaults(dataset, effort, chosen, passes) | view


class PictureSvmRecipe(PictureRecipe, frozen=True, kw_only=True):
    svm: SvmSettings = SvmSettings()


class PictureSvmTask(_SvmTask, PictureTask):
    recipe_type = PictureSvmRecipe
    unused = _SvmTask.unused | {"distractors"}

    @classmethod
    def defaults(cls, dataset: Dataset, effort: Effort, chosen: Settings) -> Settings:
        view = {"size": 32, "features": {"colour": False}, "augmentation": msgspec.to_builtins(AUGMENTATION)}
        return cls.shared_defaults(dataset, effort, chosen, PASSES[effort]) | view

    def check_recipe(self, dataset: Dataset) -> None:
        super().check_recipe(dataset)
        if self.recipe.features.colour:
            raise FovealError("an SVM's descriptors see no colour; take colour out of features")


def _evenly(split: Split, most: int, seed: int) -> Split:
    """That many of the rows at random, from each class in turn for as long as it has any left."""
    rows = split.shuffled(seed).rows
    rows = rows[np.argsort(split.labels[rows], kind="stable")]
    labels = split.labels[rows]
    turns = np.arange(len(rows)) - np.searchsorted(labels, labels)
    return replace(split, rows=np.sort(rows[np.argsort(turns, kind="stable")[:most]]))
