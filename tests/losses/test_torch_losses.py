"""The torch interface. float32 on the CPU runs the kernel, and float64 the tensor form that other devices run."""

import itertools
from functools import partial

import kornia
import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch.autograd import forward_ad
from torch.testing import assert_close

from foveal import FovealError
from foveal.losses import FocalLoss, SeekerLoss, focal_loss, seeker_loss

FORMS = list(itertools.product(["softmax", "sigmoid"], [None, "batch", "visualmesh", [0.5, 2, 0, 1, 3]]))
GAMMAS = [0, 0.5, 1, 2, 5]
both_forms = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def value_and_gradient(loss, x, *others):
    x = x.detach().requires_grad_()
    value = loss(x, *others)
    upstream = torch.linspace(0.5, 2, value.numel(), dtype=value.dtype).view(value.shape)
    return value.detach().double(), torch.autograd.grad(value, x, upstream)[0].double()


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=1e-4, atol=2e-6)


def tensor_form(loss):
    """`loss` kept from the kernel at any precision, as it is on a GPU."""
    return lambda x, *others: torch.vmap(lambda one: loss(one, *others))(x[None])[0]


def focal_case(shape=(50, 5)):
    return 3 * torch.randn(shape), torch.randint(-1, shape[1], shape[:1] + shape[2:])


def seeker_case(points=200):
    targets = 2.6 * torch.rand(points, 3, 2) - 1.3
    targets[torch.rand(points, 3) < 0.4] = torch.nan
    x = 2 * torch.rand(points, 2) - 1
    x[:20] = (4 * x[:20]).round() / 4  # zeros, ties and the tiers' boundaries
    targets[10:30] = (4 * targets[10:30]).round() / 4
    return x, targets


each_loss = pytest.mark.parametrize(("loss", "case"), [(focal_loss, focal_case), (seeker_loss, seeker_case)])


@pytest.mark.parametrize(("activation", "balance"), FORMS)
@pytest.mark.parametrize("shape", [(50, 5), (2, 5, 6, 7)])
def test_focal_kernel_matches_float64_autograd(activation, balance, shape):
    x, labels = focal_case(shape)
    several = torch.rand(shape) < 0.2
    for target, reduction, gamma, background in itertools.product(
        [labels, several, several * torch.rand(shape)],
        ["mean", "sum", "none"],
        [0.5, 2],
        {False, activation == "sigmoid"},
    ):
        loss = FocalLoss(gamma, activation, balance, reduction, background)
        assert_same(value_and_gradient(loss, x, target), value_and_gradient(loss, x.double(), target))


@pytest.mark.parametrize("form", ["blended", "tiers"])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_seeker_kernel_matches_float64_autograd(form, reduction):
    x, targets = seeker_case(5000)
    loss = SeekerLoss(form, reduction)
    for chosen in targets, targets[:, 0], targets[:, :0]:
        assert_same(value_and_gradient(loss, x, chosen), value_and_gradient(loss, x.double(), chosen))


@both_forms
def test_gamma_zero_is_cross_entropy(dtype):
    x, labels = focal_case((4, 7, 5, 5))
    for target, options in (labels, {"ignore_index": -1}), (torch.randn(x.shape).softmax(1), {}):
        expected = value_and_gradient(partial(F.cross_entropy, **options), x, target)
        assert_same(value_and_gradient(partial(focal_loss, gamma=0), x.to(dtype), target), expected)


@both_forms
@pytest.mark.parametrize("gamma", GAMMAS)
def test_sigmoid_matches_torchvision(dtype, gamma):
    def theirs(x, y):
        return torchvision.ops.sigmoid_focal_loss(x, y.double(), alpha=-1, gamma=gamma).sum(1)

    x, _ = focal_case()
    for y in torch.rand(x.shape) < 0.3, torch.rand(x.shape):
        ours = FocalLoss(gamma, "sigmoid", reduction="none", background=True)
        assert_same(value_and_gradient(ours, x.to(dtype), y), value_and_gradient(theirs, x.double(), y))


@both_forms
@pytest.mark.parametrize("gamma", GAMMAS)
def test_softmax_matches_kornia(dtype, gamma):
    def theirs(x, labels):
        return kornia.losses.focal_loss(x, labels, None, gamma, weight=weights.double(), ignore_index=-1).sum(1)

    (x, labels), weights = focal_case((3, 5, 4, 4)), torch.rand(5)
    ours = FocalLoss(gamma, balance=weights, reduction="none")
    assert_same(value_and_gradient(ours, x.to(dtype), labels), value_and_gradient(theirs, x.double(), labels))


@pytest.mark.parametrize(("activation", "balance"), FORMS)
@pytest.mark.parametrize("gamma", GAMMAS)
def test_saturated_logits_stay_finite_and_right(activation, balance, gamma):
    signs = torch.tensor(list(itertools.product([-1.0, 0, 1], repeat=5)))
    labels = torch.arange(len(signs)) % 5
    loss = FocalLoss(gamma, activation, balance)
    for size, target in itertools.product([18, 100, 10_000], [labels, F.one_hot(labels)]):
        expected = value_and_gradient(loss, (size * signs).double(), target)
        assert all(part.isfinite().all() for part in expected)
        assert_same(value_and_gradient(loss, size * signs, target), expected)
        assert_same(value_and_gradient(tensor_form(loss), size * signs, target), expected)


@pytest.mark.parametrize(("activation", "balance"), FORMS)
@both_forms
def test_non_finite_logits(activation, balance, dtype):
    loss, labels = FocalLoss(2, activation, balance), torch.tensor([-1, 0, 1])
    x = torch.randn(3, 5, dtype=dtype)
    x[0], x[1, 1] = torch.nan, -torch.inf
    assert_same(value_and_gradient(loss, x, labels), value_and_gradient(loss, x.nan_to_num(0, neginf=-1000), labels))
    for value in torch.nan, torch.inf:
        x[2, 0] = value
        assert not loss(x, labels).isfinite()


@both_forms
@pytest.mark.parametrize("form", ["blended", "tiers"])
def test_a_nan_prediction_shows_in_the_loss(dtype, form):
    targets = torch.tensor([[[torch.nan, torch.nan], [1, 1]]])
    assert seeker_loss(torch.tensor([[torch.nan, 0.9]], dtype=dtype), targets, form).isnan()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("activation", "balance"), FORMS)
def test_half_precision_is_computed_in_float32(dtype, activation, balance):
    x, labels = focal_case()
    x[:25] *= 1000
    x, loss = x.to(dtype), FocalLoss(0.5, activation, balance, "sum")
    (value, gradient), expected = value_and_gradient(loss, x, labels), value_and_gradient(loss, x.double(), labels)
    assert_same(value, expected[0])
    assert_close(gradient, expected[1], rtol=1e-2, atol=1e-6)


@both_forms
@pytest.mark.parametrize(("activation", "balance"), FORMS)
@pytest.mark.parametrize("count", [0, 6])
def test_nothing_labelled_gives_zero(dtype, activation, balance, count):
    x = torch.randn(count, 5, dtype=dtype)
    for target in torch.full((count,), -1), torch.zeros(count, 5):
        value, gradient = value_and_gradient(FocalLoss(2, activation, balance), x, target)
        assert value == 0 and not gradient.any()


@both_forms
def test_mistakes_raise(dtype):
    x, labels = torch.zeros(2, 3, dtype=dtype), torch.tensor([0, 1])
    for message, call in {
        r"target\[1\] is 3": lambda: focal_loss(x, torch.tensor([0, 3])),
        r"target\[0\] is -100": lambda: focal_loss(x, torch.tensor([-100, 0])),
        "must be 0 to 1": lambda: focal_loss(x, x + 2),
        "weights must be 0 or more": lambda: focal_loss(x, labels, balance=[1, -1, 1]),
        "each of 3 classes": lambda: focal_loss(x, labels, balance=[1, 1]),
        "integer type": lambda: focal_loss(x, labels.float()),
        "floating-point": lambda: focal_loss(x.long(), labels),
        "target is on meta": lambda: focal_loss(x, labels.to("meta")),
        "gamma": lambda: FocalLoss(gamma=-1),
        r"\[N, 2\]": lambda: seeker_loss(x, x),
        "form": lambda: SeekerLoss("steps"),
    }.items():
        with pytest.raises(FovealError, match=message):
            call()


@pytest.mark.parametrize("label", [-2, 3])
def test_a_bad_label_raises_where_python_cannot_read_it(label):
    x, labels = torch.zeros(2, 3).double(), torch.tensor([0, label])
    loss = partial(focal_loss, activation="sigmoid")
    with pytest.raises(RuntimeError, match="out of range"):
        torch.compile(loss, backend="eager", fullgraph=True)(x, labels)
    with pytest.raises(RuntimeError, match="out of bounds"):
        torch.vmap(loss)(x[None], labels[None])


@pytest.mark.parametrize(("activation", "balance"), FORMS)
def test_other_devices_never_wait_for_a_value(activation, balance):
    x, labels = (part.to("meta") for part in focal_case((2, 5, 3, 3)))
    offsets, targets = (part.to("meta") for part in seeker_case())
    focal = FocalLoss(2, activation, balance).to("meta")
    total = focal(x.requires_grad_(), labels) + focal(x, x > 0)
    (total + seeker_loss(offsets.requires_grad_(), targets) + seeker_loss(offsets, targets, "tiers")).backward()
    assert x.grad.is_meta and offsets.grad.is_meta


def test_channels_last_and_strided_logits():
    x, labels = focal_case((2, 5, 6, 6))
    expected = value_and_gradient(focal_loss, x, labels)
    last = x.contiguous(memory_format=torch.channels_last)
    for logits in last, x.mT.contiguous().mT:
        assert_same(value_and_gradient(focal_loss, logits, labels.mT.contiguous().mT), expected)
    assert value_and_gradient(focal_loss, last, labels)[1].stride() == last.stride()


@each_loss
def test_autocast_no_grad_and_inference_mode(loss, case):
    x, target = case()
    layer = torch.nn.Linear(x.shape[1], x.shape[1])
    with torch.autocast("cpu", torch.bfloat16):
        scores = layer(x)
        value = loss(scores, target)
    value.backward()
    assert value.dtype == torch.float32 and layer.weight.grad.isfinite().all() and layer.weight.grad.any()
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            assert loss(scores, target) == value and not loss(scores, target).requires_grad


@each_loss
def test_backward_twice_and_in_place_use(loss, case):
    x, target = case()
    expected = 2 * value_and_gradient(loss, x, target)[1]  # its upstream gradient is a half
    value = loss(x.requires_grad_(), target)
    value *= 3
    value.backward(retain_graph=True)
    value.backward()
    assert_same(x.grad.double(), 6 * expected)
    with pytest.raises(RuntimeError, match="second time"):
        value.backward()


@each_loss
def test_second_derivatives(loss, case):
    def penalty(x, target):
        return torch.autograd.grad(loss(x, target, reduction="sum"), x, create_graph=True)[0].square().sum()

    x, target = case()
    assert_same(value_and_gradient(penalty, x, target), value_and_gradient(penalty, x.double(), target))
    assert torch.autograd.gradgradcheck(lambda x: loss(x, target[-5:]), x[-5:].double().requires_grad_())


@each_loss
def test_function_transforms(loss, case):
    x, target = case()
    each = torch.vmap(torch.func.grad(loss))(x[:, None], target[:, None])[:, 0]
    jacobian = torch.autograd.functional.jacobian(lambda x: loss(x, target, reduction="none"), x, vectorize=True)
    assert_same(jacobian.sum(0), each)


@each_loss
def test_forward_mode(loss, case):
    x, target = case()
    direction = torch.randn_like(x)
    with forward_ad.dual_level():
        slope = forward_ad.unpack_dual(loss(forward_ad.make_dual(x, direction), target)).tangent
    assert_same(slope, (torch.func.grad(loss)(x, target) * direction).sum())


def test_learnt_weights_get_a_gradient():
    (x, labels), weights = focal_case(), torch.ones(5, requires_grad=True)
    focal_loss(x, labels, balance=weights).backward()
    assert_close(weights.grad.sum(), focal_loss(x, labels))


@both_forms
@each_loss
def test_compiles_to_one_graph(dtype, loss, case):
    torch.compiler.reset()
    x, target = case()
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    for reduction, count in ("mean", 50), ("mean", 31), ("none", 20):
        inputs = x[:count].to(dtype), target[:count]
        expected = value_and_gradient(partial(loss, reduction=reduction), *inputs)
        assert_same(value_and_gradient(partial(compiled, reduction=reduction), *inputs), expected)
