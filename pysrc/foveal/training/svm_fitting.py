"""Fitting an `Svm` with scikit-learn: its vocabulary, then one machine for each class against the rest."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import sklearn
import torch
from numpy.typing import NDArray
from sklearn.cluster import MiniBatchKMeans
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from foveal import kernels
from foveal.errors import FovealError
from foveal.nn.svm import Svm, dense, similarities
from foveal.progress import bar

DESCRIPTORS_PER_WORD = 100  # that k-means is given
LEAST_DEVIATION = 0.2  # of the features' mean one; standardising would magnify the noise in one that hardly varies
MARGIN = 5.0  # the logit of a score of 1, which leaves calibration a temperature near 1 to find
BLOCK = 512  # rows of the kernel matrix


def some_descriptors(network: Svm, samples: int, pictures: Tensor) -> Tensor:
    """Enough of each picture's, at random, for that many samples to give a vocabulary."""
    described = network.descriptors(pictures[:, 0])
    each = math.ceil(DESCRIPTORS_PER_WORD * network.settings.words / samples)
    return described.take_along_dim(torch.rand(described.shape[:2]).argsort()[:, :each, None], 1)


def learn_vocabulary(network: Svm, descriptors: Tensor, seed: int) -> None:
    words = min(network.settings.words, len(descriptors))
    means = MiniBatchKMeans(words, init="random", n_init=1, batch_size=2048, max_iter=10, random_state=seed % 2**32)
    with threadpool_limits(kernels.threads()):
        network.set_vocabulary(torch.from_numpy(means.fit(descriptors.numpy()).cluster_centers_))


def machines(network: Svm, features: Tensor, labels: Tensor) -> Iterator[dict[str, float]]:
    """Fits the network for each setting of the grid search in turn, and gives that setting."""
    settings = network.settings
    is_rbf = settings.kernel == "rbf"
    gammas = settings.gamma if is_rbf else (1.0,)
    unit = _projection(features, settings.components)
    # libsvm would work out each entry again for each class, one at a time. This is a matrix product, done once.
    matrix = np.empty((len(features), len(features)))
    with (
        ThreadPoolExecutor(kernels.threads()) as pool,
        bar("fitting", len(gammas) * len(settings.C) * network.classes, unit="class") as shown,
    ):
        for gamma in gammas:
            project = dense(unit.weight * gamma**0.5, unit.bias * gamma**0.5)
            points = project(features)
            for start in range(0, len(points), BLOCK):
                matrix[start : start + BLOCK] = similarities(settings.kernel, points[start : start + BLOCK], points)
            for cost in settings.C:
                coefficients, intercepts = torch.zeros(network.classes, len(points)), torch.zeros(network.classes)
                sides = ((labels == label).numpy() for label in range(network.classes))
                for label, machine in enumerate(pool.map(partial(_separate, matrix, cost), sides)):
                    coefficients[label, machine.support_] = torch.tensor(machine.dual_coef_[0], dtype=torch.float32)
                    intercepts[label] = machine.intercept_[0]
                    shown.update()
                used = coefficients.any(0)
                network.set_machine(project, points[used], MARGIN * coefficients[:, used], MARGIN * intercepts)
                yield {"C": cost, **({"gamma": gamma} if is_rbf else {}), "support_vectors": int(used.sum())}


def _separate(matrix: NDArray[np.float64], cost: float, side: NDArray[np.bool_]) -> SVC:
    with sklearn.config_context(assume_finite=True):  # looking through the matrix would take longer than the fit
        return SVC(C=cost, kernel="precomputed", random_state=0).fit(matrix, side)


def _projection(features: Tensor, components: int) -> nn.Linear:
    """Standardises, keeps the principal components, and makes the mean squared distance between samples 1."""
    deviation, mean = torch.std_mean(features, 0)
    if not deviation.max() > 1e-5:
        raise FovealError("all the training samples have the same edges, or none, so an SVM cannot tell them apart")
    scale = deviation.clamp(min=LEAST_DEVIATION * float(deviation.mean()))
    _, lengths, axes = torch.svd_lowrank((features - mean).div_(scale), min(components, *features.shape))
    weight = axes.T / scale * (len(features) / 2) ** 0.5 / lengths.norm()
    return dense(weight, -weight @ mean)
