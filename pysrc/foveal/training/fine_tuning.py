"""Starting from another model's weights."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from foveal.data.dataset import Split
from foveal.errors import FovealError
from foveal.training.checkpoint import Checkpoint
from foveal.training.classifier import ClassifierTask
from foveal.training.recipe import Effort, Plan, Settings
from foveal.training.sketch_defaults import JITTER
from foveal.training.task import AnyTask

PLANS = {
    "quick": Plan("", 3, 2000, 200_000),
    "standard": Plan("", 10, 6000, 1_000_000),
    "best": Plan("", 30, 20_000, 10_000_000),
}
# Larger steps forget more than a few samples can teach. The network needs no time to get used to full jitter.
SETTINGS: dict[str, Settings] = {
    "picture": {"muon_rate": 0.005, "learning_rate": 0.002, "weight_decay": 0.05},
    "sketch": {
        "muon_rate": 0.004,
        "learning_rate": 0.001,
        "weight_decay": 0.05,
        "label_smoothing": 0.3,
        "augmentation": JITTER,
    },
}

HEAD_SAMPLES = 2048  # about as many as a new head is solved from
HEAD_BATCH = 128
RIDGE = 0.3  # of a feature's mean variance
MARGIN = 8.0  # by which the right logit should lead
KINSHIP = 0.3  # how much a new class borrows from the old ones that it is taken for


def reading(start: Checkpoint | None) -> Settings:
    """Pictures are taken for what the starting model knows, however they look: clip art of signs is no sketch."""
    return {"data": {"kind": start.progress.kind}} if start and start.progress.kind in SETTINGS else {}


def settings(kind: str, effort: Effort, samples: int) -> Settings:
    """What fine-tuning changes of the defaults."""
    return {"epochs": PLANS[effort].epochs_for(samples), **SETTINGS[kind]} if kind in SETTINGS else {}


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
        _solve_head(head, *_features(task, head, train), earlier.network)


@torch.no_grad()
def _features(task: AnyTask, head: nn.Linear, train: Split) -> tuple[Tensor, Tensor]:
    """What the head sees of about as many samples from each class, and their labels. A few are shown many times."""
    shuffled = train.shuffled(task.recipe.seed)
    rows, feed = shuffled.first(max(HEAD_SAMPLES // len(task.classes), 8)).rows, task.feeder(train)
    seen: list[Tensor] = []
    labels = []
    task.network.eval()
    with head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(1))):
        for epoch in range(min(max(HEAD_SAMPLES // len(rows), 1), 16)):
            for start in range(0, len(rows), HEAD_BATCH):
                inputs, target = feed(rows[start : start + HEAD_BATCH], epoch)
                task.network(*inputs)
                labels.append(target)
    return torch.cat(seen).double(), torch.cat(labels)


@torch.no_grad()
def _solve_head(head: nn.Linear, features: Tensor, labels: Tensor, old: Mapping[str, Tensor]) -> None:
    """Ridge regression. A random head's first gradients would undo what the other layers know (Kumar et al. 2022)."""
    members = nn.functional.one_hot(labels, head.out_features).double()
    centred = features - (mean := features.mean(0))
    covariance = centred.T @ centred / len(centred)
    covariance.diagonal().add_(RIDGE * covariance.diagonal().mean() + 1e-12)
    weight = torch.linalg.solve(covariance, centred.T @ members * (MARGIN / len(centred))).T
    if "head.bias" in old and old["head.weight"].shape[1:] == mean.shape:
        old_weight, old_bias = old["head.weight"].double(), old["head.bias"].double()
        likeness = (members.T @ (features @ old_weight.T + old_bias).softmax(1)) ** 2
        weight += KINSHIP * nn.functional.normalize(likeness, 1) @ old_weight
    head.weight.copy_(weight)
    if head.bias is not None:
        head.bias.copy_(-weight @ mean)
