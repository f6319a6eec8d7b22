"""Starting from another model's weights."""

import numpy as np
import torch
from torch import Tensor, nn

from foveal.data.dataset import Split
from foveal.errors import FovealError
from foveal.progress import say
from foveal.training.checkpoint import Checkpoint
from foveal.training.classifier import ClassifierTask
from foveal.training.task import AnyTask

HEAD_SAMPLES = 2048  # that a new head is solved from, at the least
HEAD_BATCH = 128
RIDGE = 1.0  # of a feature's mean variance
MARGIN = 8.0  # by which the right logit should lead


def start_from(task: AnyTask, earlier: Checkpoint, train: Split, origin: object) -> None:
    """Take an earlier run's weights. The head is kept only if the classes are the same."""
    weights, same_classes = task.network.state_dict(), earlier.progress.classes == task.classes
    for name, tensor in weights.items():
        if same_classes or not name.startswith("head."):
            if name not in earlier.network or earlier.network[name].shape != tensor.shape:
                raise FovealError(f"{origin} has another network, so its weights do not fit at {name}")
            tensor.copy_(earlier.network[name])
    head = getattr(task.network, "head", None)
    if not same_classes and isinstance(task, ClassifierTask) and isinstance(head, nn.Linear):
        say(f"Fitting a new last layer for {len(task.classes)} classes")
        _solve_head(head, *_features(task, head, train))


@torch.no_grad()
def _features(task: AnyTask, head: nn.Linear, train: Split) -> tuple[Tensor, Tensor]:
    """What the head sees of about as many samples from each class, and their labels. A few are shown many times."""
    each = max(HEAD_SAMPLES // len(task.classes), 8)
    shuffled = Split(train.samples, train.labels, np.random.default_rng(task.recipe.seed).permutation(train.rows))
    rows, feed = shuffled.first(each).rows, task.feeder(train)
    seen: list[Tensor] = []
    labels = []
    task.network.eval()
    with head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        for epoch in range(max(min(HEAD_SAMPLES // len(rows), 16), 1)):
            for start in range(0, len(rows), HEAD_BATCH):
                inputs, target = feed(rows[start : start + HEAD_BATCH], epoch)
                task.network(*inputs)
                labels.append(target)
    return torch.cat(seen).double(), torch.cat(labels)


@torch.no_grad()
def _solve_head(head: nn.Linear, features: Tensor, labels: Tensor) -> None:
    """Ridge regression. A random head's first gradients would undo what the other layers know (Kumar et al. 2022)."""
    mean = features.mean(0)
    centred = features - mean
    covariance = centred.T @ centred / len(centred)
    covariance.diagonal().add_(RIDGE * covariance.diagonal().mean() + 1e-12)
    wanted = MARGIN * nn.functional.one_hot(labels, head.out_features).double()
    weight = torch.linalg.solve(covariance, centred.T @ wanted / len(centred)).T
    head.weight.copy_(weight)
    if head.bias is not None:
        head.bias.copy_(-weight @ mean)
