"""Support vector machines on grids of descriptors, as networks, so that they are saved and exported like any other."""

from functools import partial
from typing import Annotated, Any, Literal

import msgspec
import torch
from msgspec import Meta
from torch import Tensor, nn

from foveal.nn.descriptors import Descriptors
from foveal.nn.registry import register

type Trials = Annotated[tuple[Annotated[float, Meta(ge=1e-6, le=1e6)], ...], Meta(min_length=1, max_length=32)]

ROOT_FLOOR = 1e-3  # of a feature's greatest value; the square root is too steep at zero for rounding errors


class SvmSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The first four are those of `Descriptors`. With a vocabulary of `words`, the features are a histogram of votes.

    Each `C` is tried with each `gamma`, on features scaled so that the mean squared distance between samples is 1.
    """

    grid: Annotated[int, Meta(ge=1, le=64)] = 4
    keypoint_size: Annotated[float, Meta(ge=1, le=512)] = 8
    signed: bool = True
    blur: Annotated[float, Meta(ge=0.1, le=16)] = 1.0
    words: Annotated[int, Meta(ge=0, le=10_000)] = 0
    softness: Annotated[float, Meta(ge=0.02, le=2)] = 0.15
    components: Annotated[int, Meta(ge=1, le=10**6)] = 256
    kernel: Literal["rbf", "linear"] = "rbf"
    C: Trials = (10, 3)
    gamma: Trials = (2, 1, 4)
    most_samples: Annotated[int, Meta(ge=4, le=50_000)] = 8000


class Svm(nn.Module):
    """Pictures [N,C,size,size], of which it sees the first channel, to a score for each class against the rest.

    The `vocabulary` gives each descriptor's closeness to each word. `project` standardises the features, keeps their
    principal components, and scales those by √gamma. `support` holds the support vectors. A linear machine is only a
    `head`, with the rest multiplied in. The sizes of these layers come from the data, and are 1 until it is fitted.
    """

    def __init__(self, size: int, classes: int, settings: SvmSettings) -> None:
        super().__init__()
        self.classes, self.settings = classes, settings
        self.descriptors = Descriptors(
            size, settings.grid, settings.keypoint_size, signed=settings.signed, blur=settings.blur
        )
        self._lay_out({})

    def _lay_out(self, weights: dict[str, Tensor]) -> None:
        """Blank layers with as many rows as these weights have, so that loading still checks how they fit together."""

        def layer(name: str, inputs: int) -> nn.Linear:
            bias = weights.get(f"{name}.bias")
            return dense(torch.zeros(1 if bias is None else bias.numel(), inputs))

        width = self.descriptors.width * self.settings.grid**2
        if self.settings.words:
            self.vocabulary = layer("vocabulary", self.descriptors.width)
            width = self.vocabulary.out_features
        if self.settings.kernel == "rbf":
            self.project = layer("project", width)
            self.support = layer("support", self.project.out_features)
            width = self.support.out_features
        self.head = dense(torch.zeros(self.classes, width))

    def load_state_dict(self, state_dict: Any, strict: bool = True, assign: bool = False) -> Any:
        self._lay_out(state_dict)
        return super().load_state_dict(state_dict, strict, assign)

    def set_vocabulary(self, words: Tensor) -> None:
        """A descriptor's votes are a Gaussian of its distance to each word. Its own length cancels in the softmax."""
        sharpness = self.settings.softness**-2
        self.vocabulary = dense(words * sharpness, words.square().sum(1) * (-sharpness / 2))

    def set_machine(self, project: nn.Linear, vectors: Tensor, coefficients: Tensor, intercepts: Tensor) -> None:
        """The support `vectors` are as `project` gives them, and `coefficients` is [classes, vectors]."""
        if self.settings.kernel == "rbf":
            self.project, self.support, self.head = project, _support(vectors), dense(coefficients, intercepts)
        else:
            weights = coefficients @ vectors
            self.head = dense(weights @ project.weight, weights @ project.bias + intercepts)

    def features(self, pictures: Tensor) -> Tensor:
        """Square roots of histograms, whose distances compare them better than those of the counts do."""
        described = self.descriptors(pictures[:, 0])
        if not self.settings.words:
            return (described.flatten(1) + ROOT_FLOOR).sqrt()
        votes = self.vocabulary(described).softmax(2).mean(1)
        return (votes + ROOT_FLOOR / self.settings.grid**2).sqrt()

    def scores(self, features: Tensor) -> Tensor:
        is_rbf = self.settings.kernel == "rbf"
        return self.head(_gaussian(self.project(features), self.support) if is_rbf else features)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.scores(self.features(pictures))


def similarities(kernel: str, points: Tensor, vectors: Tensor) -> Tensor:
    """The kernel's value for each of the points with each of the vectors."""
    return _gaussian(points, _support(vectors)) if kernel == "rbf" else points @ vectors.T


def _gaussian(points: Tensor, support: nn.Linear) -> Tensor:
    return (support(points) - (points * points).sum(1, keepdim=True)).exp()


def _support(vectors: Tensor) -> nn.Linear:
    """The terms of −|point − vector|² that have the vector in them."""
    return dense(2 * vectors, -vectors.square().sum(1))


def dense(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight = nn.Parameter(weight.contiguous(), requires_grad=False)
    layer.bias = nn.Parameter(torch.zeros(len(weight)) if bias is None else bias, requires_grad=False)
    return layer


def _build(*sizes: int, settings: SvmSettings) -> Svm:
    """As the name alone gives it, which the stored fixtures pin. The last arguments are the size and the classes."""
    return Svm(sizes[-2], sizes[-1], settings)


def _register(name: str, summary: str, **by_kind: dict[str, Any]) -> None:
    for kind, settings in by_kind.items():
        builder = partial(_build, settings=SvmSettings(**settings))
        register(name, kind, builder, summary, settings={"svm": settings}, task=f"{kind} svm")


_register("svm", "SIFT descriptors on a grid, and an SVM", sketch={}, picture={"keypoint_size": 3})
_register(
    "bag-of-features",
    "a histogram of visual words, and an SVM (Eitz et al. 2012)",
    sketch={"grid": 14, "keypoint_size": 3.8, "signed": False, "words": 500},
    picture={"grid": 8, "keypoint_size": 3, "words": 500},
)
