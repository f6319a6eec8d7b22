"""Forward plus backward through the torch interface, at γ = 2 unless stated.

The peers are the formula written directly in torch, eager and compiled, with kornia for unbalanced softmax and
torchvision for sigmoid. The direct formulas do less: they have no unlabelled samples, no checks and no guard against
ln 0. Sigmoid and visualmesh rows have one-hot float targets, and the others indices.
"""

from functools import partial

import kornia
import pytest
import torch
import torch.nn.functional as F
import torchvision

from foveal.losses import focal_loss, seeker_loss

WEIGHTS = torch.tensor([0.5, 2, 1, 1, 3])
CONTENDERS = ["foveal", "eager", "compiled"]


def class_weights(counts, balance):
    if balance == "weights":
        return WEIGHTS
    share = counts.sum() / (counts > 0).sum() if balance == "batch" else counts.max()
    return torch.where(counts > 0, share / counts, 0)


def softmax_focal(x, labels, balance, gamma=2):
    log_p = x.log_softmax(1).gather(1, labels.unsqueeze(1)).squeeze(1)
    losses = (1 - log_p.exp()) ** gamma * log_p
    if balance:
        counts = x.new_zeros(x.shape[1]).index_add_(0, labels, x.new_ones(len(labels))) if balance == "batch" else None
        losses = losses * class_weights(counts, balance)[labels]
    return -losses.mean()


def against_rest(x, y, activation, balance):
    p = x.softmax(1) if activation == "softmax" else x.sigmoid()
    miss = (y - p).abs()
    return weighted_mean(miss**2 * -(1 - miss).log(), y, balance)


def torchvision_focal(x, y, balance):
    return weighted_mean(torchvision.ops.sigmoid_focal_loss(x, y, alpha=-1), y, balance)


def weighted_mean(terms, y, balance):
    if balance:
        weights = class_weights(None if balance == "weights" else y.sum(0), balance)
        terms = terms * ((y @ weights).unsqueeze(1) if balance == "batch" else weights)
    return terms.sum() / len(y)


def kornia_focal(x, labels):
    return kornia.losses.focal_loss(x, labels, None, reduction="sum") / labels.numel()


def torch_seeker(x, targets):
    if targets.shape[1] == 1:
        y = targets[:, 0]
    else:
        nearest = (targets - x.detach().unsqueeze(1)).square().sum(2).nan_to_num(torch.inf).argmin(1)
        y = targets.gather(1, nearest[:, None, None].expand(-1, 1, 2))[:, 0]
    y = y.clamp(-1, 1)
    x_reach, y_reach = x.abs().amax(1), y.abs().amax(1)
    fade = (4 * y.abs() - 2).clamp(0, 1)
    near_errors = ((x - y) ** 2).lerp((x.abs() - y.abs()) ** 2, fade).mean(1)
    near, far_errors = y_reach < 0.75, (y_reach - x_reach) ** 2 * (x_reach < 0.75)
    return (near_errors * near).sum() / near.sum() + (far_errors * ~near).sum() / (~near).sum()


def run(race, work, contender, losses, x, target, *, goal):
    """Times one of `losses`, once it is seen to compute what foveal does."""
    if contender.endswith("compiled"):
        torch.set_num_threads(1)  # the generated code keeps the count that it was compiled for
        loss = torch.compile(losses[contender.removesuffix("compiled").strip() or "eager"], dynamic=False)
    else:
        loss = losses[contender]
    x.requires_grad_()
    torch.testing.assert_close(loss(x, target), losses["foveal"](x, target), rtol=1e-3, atol=0)

    def step():
        x.grad = None
        loss(x, target).backward()

    race(work, contender, step, target=goal)


def focal_inputs(shape):
    torch.manual_seed(0)
    return torch.randn(shape), torch.randint(shape[1], shape[:1] + shape[2:])


@pytest.mark.parametrize("contender", [*CONTENDERS, "kornia"])
@pytest.mark.parametrize(
    ("shape", "goal"),
    [((128, 43), 2), ((1024, 345), 3), ((500_000, 5), 8), ((8, 21, 64, 64), 2), ((32, 10), 2)],
    ids=str,
)
def test_softmax(race, contender, shape, goal):
    losses = {"foveal": focal_loss, "eager": partial(softmax_focal, balance=None), "kornia": kornia_focal}
    run(race, f"focal, softmax, {'×'.join(map(str, shape))}", contender, losses, *focal_inputs(shape), goal=goal)


@pytest.mark.parametrize("contender", CONTENDERS)
def test_another_gamma(race, contender):
    losses = {"foveal": partial(focal_loss, gamma=1.5), "eager": partial(softmax_focal, balance=None, gamma=1.5)}
    run(race, "focal, softmax, 20000×13, γ = 1.5", contender, losses, *focal_inputs((20_000, 13)), goal=2)


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("balance", ["weights", "batch", "visualmesh"])
def test_balanced_softmax(race, contender, balance):
    x, target = focal_inputs((500_000, 5))
    peer = partial(softmax_focal, balance=balance)
    if balance == "visualmesh":
        target, peer = F.one_hot(target).float(), partial(against_rest, activation="softmax", balance=balance)
    losses = {"foveal": partial(focal_loss, balance=WEIGHTS if balance == "weights" else balance), "eager": peer}
    run(race, f"focal, softmax, 500000×5, {balance}", contender, losses, x, target, goal=8)


@pytest.mark.parametrize("contender", [*CONTENDERS, "torchvision", "torchvision compiled"])
@pytest.mark.parametrize(
    ("shape", "balance", "goal"),
    [((128, 43), None, 2), ((1024, 345), None, 3)]
    + [((500_000, 5), b, 8) for b in (None, "weights", "batch", "visualmesh")],
    ids=str,
)
def test_sigmoid(race, contender, shape, balance, goal):
    if contender == "torchvision compiled" and (balance or shape[0] < 1000):
        pytest.skip("never the fastest peer, and slow to compile")
    x, labels = focal_inputs(shape)
    losses = {
        "foveal": partial(focal_loss, activation="sigmoid", balance=WEIGHTS if balance == "weights" else balance),
        "eager": partial(against_rest, activation="sigmoid", balance=balance),
        "torchvision": partial(torchvision_focal, balance=balance),
    }
    work = f"focal, sigmoid, {shape[0]}×{shape[1]}" + (f", {balance}" if balance else "")
    run(race, work, contender, losses, x, F.one_hot(labels, shape[1]).float(), goal=goal)


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("candidates", [1, 4])
def test_seeker(race, contender, candidates):
    torch.manual_seed(0)
    x, targets = torch.randn(500_000, 2).tanh(), torch.randn(500_000, candidates, 2)
    targets[:, 1:][torch.rand(500_000, candidates - 1) < 0.3] = torch.nan
    losses = {"foveal": seeker_loss, "eager": torch_seeker}
    run(race, f"seeker, 500000×{candidates}", contender, losses, x, targets, goal=8)
