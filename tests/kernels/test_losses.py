"""The loss kernels against their definitions, written plainly in float64 and differentiated numerically."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from foveal import FovealError, kernels

FORMS = [(a, b) for a in ("softmax", "sigmoid") for b in (None, "batch", "visualmesh", "weights")]


def one_hot(labels, classes):
    return np.moveaxis(labels[..., None] == np.arange(classes), -1, 1)


def plain_focal(x, y, gamma, activation, balance):
    """The loss of each row."""
    p = softmax(x, 1) if activation == "softmax" else expit(x)
    counts, labelled = y.sum(0), y.any(1)
    inverse = np.divide(1, counts, out=np.zeros(len(counts)), where=counts > 0)
    named = {
        None: 1,
        "batch": inverse * labelled.sum() / max((counts > 0).sum(), 1),
        "visualmesh": inverse * counts.max(),
    }
    weights = balance if isinstance(balance, np.ndarray) else named[balance]
    balance = None if isinstance(balance, np.ndarray) else balance
    if activation == "softmax" and balance != "visualmesh":
        return (y * weights * (1 - p) ** gamma * -np.log(p)).sum(1)
    t = np.where(y, p, 1 - p)
    terms = (1 - t) ** gamma * -np.log(t)
    if balance == "batch":
        return terms.sum(1) * (y * weights).sum(1)
    return (terms * weights).sum(1) * labelled


def plain_seeker(x, targets, form):
    """The error of each point, and whether it is far."""
    errors, far = np.zeros(len(x)), np.zeros(len(x), bool)
    for i, (point, candidates) in enumerate(zip(x, targets, strict=True)):
        real = [c for c in candidates if not np.isnan(c).any()]
        y = np.clip(min(real, key=lambda c: np.hypot(*(c - point))), -1, 1)
        signed, signless = (point - y) ** 2, (abs(point) - abs(y)) ** 2
        if form == "tiers":
            errors[i] = np.select(
                [abs(y) < 0.5, abs(y) < 0.75, abs(point) > 0.75], [signed, signless, 0], signless
            ).mean()
        elif abs(y).max() < 0.75:
            fade = np.clip((abs(y) - 0.5) / 0.25, 0, 1)
            errors[i] = ((1 - fade) * signed + fade * signless).mean()
        else:
            far[i], errors[i] = True, (abs(y).max() - abs(point).max()) ** 2 if abs(point).max() < 0.75 else 0
    return errors, far


def row_slopes(row_losses, x, step=1e-6):
    x = x.astype(float)
    return np.stack([row_losses(x + d) - row_losses(x - d) for d in step * np.eye(x.shape[1])], 1) / (2 * step)


def focal_case(shape, balance, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(-1, shape[1], shape[:1] + shape[2:])
    weights = rng.uniform(0, 2, shape[1]) if balance == "weights" else balance
    return rng.normal(0, 2, shape).astype(np.float32), labels, weights


def seeker_case(points, candidates):
    rng = np.random.default_rng(candidates)
    targets = rng.uniform(-1.3, 1.3, (points, candidates, 2)).astype(np.float32)
    padding = rng.random((points, candidates)) < 0.4
    padding[np.arange(points), rng.integers(candidates, size=points)] = False
    targets[padding] = np.nan
    return rng.uniform(-1, 1, (points, 2)).astype(np.float32), targets


@pytest.mark.parametrize(("activation", "balance"), FORMS)
def test_focal_matches_its_definition_at_every_width(isa, activation, balance):
    for classes in [*range(2, 19), 33, 43, 64, 77]:
        gamma = (0, 0.5, 1, 2, 5)[classes % 5]
        x, labels, weights = focal_case((37, classes), balance, classes)
        single = one_hot(labels, classes)
        several = single | (np.random.default_rng(0).random(x.shape) < 0.1)
        for y, targets in (single, [labels]), (several, [several, several.astype(np.float32)]):

            def rows(x, y=y, gamma=gamma, weights=weights):
                return plain_focal(x, y, gamma, activation, weights)

            expected, slopes, count = rows(x.astype(float)), row_slopes(rows, x), y.any(1).sum()
            for target in targets:
                for reduction, loss, scale in (
                    ("none", expected, 1),
                    ("sum", expected.sum(), 1),
                    ("mean", expected.sum() / count, 1 / count),
                ):
                    result = kernels.focal_loss(x, target, gamma, activation, weights, reduction)
                    assert_allclose(result.loss, loss, rtol=2e-5, atol=1e-9)
                    assert_allclose(result.gradient / scale, slopes, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("balance", [None, "weights", "visualmesh"])
@pytest.mark.parametrize(("classes", "gamma"), [(1, 2), (5, 2), (7, 0.5), (77, 2)])
def test_sigmoid_with_every_sample_labelled(isa, balance, classes, gamma):
    x, labels, weights = focal_case((301, classes), balance)
    y = one_hot(abs(labels) % classes, classes)

    def rows(x):
        return plain_focal(x, y, gamma, "sigmoid", weights)

    loss, gradient = kernels.focal_loss(x, y.astype(np.float32), gamma, "sigmoid", weights)
    assert_allclose(loss, rows(x.astype(float)).mean(), rtol=2e-5)
    assert_allclose(gradient * len(x), row_slopes(rows, x), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(("activation", "balance"), FORMS)
@pytest.mark.parametrize("shape", [(3, 5, 7, 9), (2, 3, 80, 80), (4, 20, 1, 1), (2, 70, 9, 9), (3, 4, 2), (1, 1, 20)])
def test_focal_is_the_same_in_any_layout(isa, activation, balance, shape):
    x, labels, weights = focal_case(shape, balance)
    last = np.ascontiguousarray(np.moveaxis(x, 1, -1))
    rows = kernels.focal_loss(last.reshape(-1, shape[1]), labels.ravel(), 2, activation, weights, "none")
    hot = one_hot(labels, shape[1])
    for logits in x, np.moveaxis(last, -1, 1), np.repeat(x, 2, -1)[..., ::2]:
        for target in labels, labels.astype(np.int8), hot, hot.astype(np.float64):
            loss, gradient = kernels.focal_loss(logits, target, 2, activation, weights, "none")
            assert_allclose(loss, rows.loss.reshape(labels.shape), rtol=1e-5)
            assert_allclose(np.moveaxis(gradient, 1, -1), rows.gradient.reshape(last.shape), rtol=1e-4, atol=1e-6)


def test_visualmesh_worked_example(isa):
    p, y = np.array([[0.9, 0.1], [0.6, 0.4], [0.3, 0.7]]), [[1, 0], [1, 0], [0, 1]]
    for activation, logits in ("softmax", np.log(p)), ("sigmoid", np.log(p / (1 - p))):
        assert kernels.focal_loss(logits, y, 2, activation, "visualmesh").loss == pytest.approx(0.114886, abs=1e-6)


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
def test_batch_balance_ignores_how_common_a_class_is(activation):
    x, labels, _ = focal_case((50, 4), None)
    more = np.concatenate([np.arange(50), *[np.flatnonzero(labels == 2)] * 9])
    losses = [kernels.focal_loss(x[rows], labels[rows], 2, activation, "batch").loss for rows in (slice(None), more)]
    assert_allclose(*losses, rtol=1e-6)


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
@pytest.mark.parametrize("balance", [None, "visualmesh"])
def test_confident_samples_keep_their_precision(isa, activation, balance):
    tiny = np.exp(-24.0 if activation == "softmax" else -12.0)
    terms = 1 if activation == "softmax" and balance is None else 2
    for target in [0, 1], np.eye(2):
        loss = kernels.focal_loss([[12, -12], [-12, 12]], target, 0, activation, balance).loss
        assert_allclose(loss, terms * np.log1p(tiny), rtol=1e-5)


@pytest.mark.parametrize(("activation", "balance"), FORMS)
@pytest.mark.parametrize("classes", [4, 70])
def test_non_finite_logits(isa, activation, balance, classes):
    x, labels, weights = focal_case((40, classes), balance)
    labels[:2] = -1, 0
    for target in labels, one_hot(labels, classes):

        def with_logit(row, value, target=target):
            changed = x.copy()
            changed[row, 3] = value
            return kernels.focal_loss(changed, target, 2, activation, weights)

        for value in np.nan, np.inf:
            assert with_logit(0, value).loss == with_logit(0, 0).loss
            assert not with_logit(0, value).gradient[0].any()
            assert not np.isfinite(with_logit(1, value).loss) and np.isnan(with_logit(1, value).gradient[1, 3])
        assert_array_equal(with_logit(1, -np.inf).gradient, with_logit(1, -1000).gradient)


@pytest.mark.parametrize(("activation", "balance"), FORMS)
@pytest.mark.parametrize("shape", [(0, 3), (20, 3), (2, 3, 0, 4)])
def test_nothing_labelled_gives_zero(activation, balance, shape):
    x, labels, weights = focal_case(shape, balance)
    for target in np.full_like(labels, -1), np.zeros(shape):
        loss, gradient = kernels.focal_loss(x, target, 2, activation, weights)
        assert loss == 0 and gradient.shape == shape and not gradient.any()


@pytest.mark.parametrize("label", [5, -2, -100, 2**32, 2**32 + 1, 2**32 - 1, -(2**32), -(2**63)])
@pytest.mark.parametrize("row", [0, 9, 36])
def test_a_label_out_of_range_is_named(isa, label, row):
    x, labels, _ = focal_case((37, 5), None)
    labels[row] = label
    with pytest.raises(FovealError, match=rf"target\[{row}\] is {label}, but labels must be 0 to 4"):
        kernels.focal_loss(x, labels, balance="batch")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": np.array([0, 2**64 - 1], np.uint64)}, "labels must be 0 to 2"),
        ({"target": np.array([[0, 0, 1], [0, 255, 0]], np.uint8)}, r"target\[1, 1\] is 255"),
        ({"target": [[0, 0, 1], [0, np.nan, 0]]}, "must be 0 to 1"),
        ({"target": [[0, 0, 1], [0, -1, 0]]}, "must be 0 to 1"),
        ({"target": [0.0, 1.0]}, "integer type"),
        ({"target": [0, 1, 2]}, r"indices of shape \[2\]"),
        ({"logits": [0, 1]}, r"\[N, classes\]"),
        ({"balance": [1, 2]}, "each of 3 classes"),
        ({"balance": [1, -2, 1]}, "weights must be 0 or more"),
        ({"balance": [1, np.nan, 1]}, "weights must be 0 or more"),
        ({"balance": "equal"}, "balance must be"),
        ({"gamma": -1}, "gamma"),
        ({"gamma": np.nan}, "gamma"),
        ({"gamma": 1e300}, "gamma"),
        ({"activation": "relu"}, "'softmax' or 'sigmoid'"),
        ({"reduction": "max"}, "reduction"),
        ({"background": True}, "needs activation='sigmoid'"),
        ({"out": np.zeros((3, 2), np.float32)}, "out must be"),
    ],
)
def test_focal_refuses(change, message):
    with pytest.raises(FovealError, match=message):
        kernels.focal_loss(**{"logits": np.zeros((2, 3)), "target": [0, 1], **change})


@pytest.mark.parametrize("form", ["blended", "tiers"])
@pytest.mark.parametrize("candidates", [1, 2, 3, 4, 5, 8, 11])
def test_seeker_matches_its_definition(isa, form, candidates):
    x, targets = seeker_case(75, candidates)
    errors, far = plain_seeker(x.astype(float), targets, form)
    slopes = row_slopes(lambda x: plain_seeker(x, targets, form)[0], x)
    shares = 1 / np.where(far, far.sum(), (~far).sum())
    for reduction, loss, scale in ("none", errors, 1), ("sum", errors.sum(), 1), ("mean", errors @ shares, shares):
        result = kernels.seeker_loss(x, targets, form, reduction)
        assert_allclose(result.loss, loss, rtol=1e-5, atol=1e-8)
        assert_allclose(result.gradient, (slopes.T * scale).T, rtol=1e-4, atol=1e-6)


def test_seeker_worked_example(isa):
    y, x = [[0.6, 0.2], [1.4, 0], [-0.8, 0.1]], [[-0.5, 0.1], [0.5, -0.2], [0, 0.9]]
    assert_allclose(kernels.seeker_loss(x, y, reduction="none").loss, [0.37, 0.25, 0], atol=1e-6)
    assert_allclose(kernels.seeker_loss(x, y).loss, 0.495, atol=1e-6)


@pytest.mark.parametrize(
    ("y", "x", "error"),
    [(0.25, -0.25, 0.25), (0.5, -0.25, 0.0625), (0.75, -0.875, 0), (0.875, 0.75, 0.015625), (3, -0.5, 0.25)],
)
def test_tiers_at_their_boundaries(y, x, error):
    assert kernels.seeker_loss([[x, x]], [[y, y]], "tiers").loss == error


@pytest.mark.parametrize("form", ["blended", "tiers"])
def test_seeker_padding_and_non_finite_values(isa, form):
    x, targets = seeker_case(30, 3)
    rest = kernels.seeker_loss(x[2:], targets[2:], form)
    targets[0], targets[1, :, 1], x[0] = np.nan, np.nan, np.nan
    loss, gradient = kernels.seeker_loss(x, targets, form)
    assert_allclose(loss, rest.loss, rtol=1e-6)
    assert_allclose(gradient, np.concatenate([np.zeros((2, 2)), rest.gradient]), rtol=1e-6)

    assert kernels.seeker_loss(x, targets[:, :0], form).loss == kernels.seeker_loss(x[:0], targets[:0], form).loss == 0
    assert kernels.seeker_loss([[0, 0]], [[[np.nan, 0], [np.inf, -np.inf]]], form).loss == 1
    for value in np.nan, np.inf:
        assert np.isnan(kernels.seeker_loss([[value, 0.9]], [[1, 1]], form).loss)


def test_seeker_refuses():
    for x, targets in [((3, 3), (3, 1, 2)), ((3, 2), (4, 1, 2)), ((3, 2), (3, 2, 3)), ((2,), (2,))]:
        with pytest.raises(FovealError, match="must be"):
            kernels.seeker_loss(np.zeros(x), np.zeros(targets))
    with pytest.raises(FovealError, match="'blended' or 'tiers'"):
        kernels.seeker_loss(np.zeros((1, 2)), np.zeros((1, 2)), "steps")


def test_large_batches_are_equal_on_any_thread_count(isa, set_threads):
    x, labels, _ = focal_case((150_001, 5), None)
    offsets, targets = seeker_case(150_001, 4)
    runs = []
    for count in 1, 3:
        set_threads(count)
        runs.append([*kernels.focal_loss(x, labels, balance="visualmesh"), *kernels.seeker_loss(offsets, targets)])
    for one, several in zip(*runs, strict=True):
        assert_array_equal(one, several)
    expected = plain_focal(x.astype(float), one_hot(labels, 5), 2, "softmax", "visualmesh")
    assert_allclose(runs[0][0], expected.sum() / (labels >= 0).sum(), rtol=1e-6)


def test_the_gradient_goes_to_out_or_is_left_out():
    for loss, (x, target, *_) in (
        (kernels.focal_loss, focal_case((20, 3, 2), None)),
        (kernels.seeker_loss, seeker_case(20, 2)),
    ):
        expected, out = loss(x, target), np.empty_like(x)
        assert loss(x, target, out=out).gradient is out
        assert_array_equal(out, expected.gradient)
        assert loss(x, target, gradient=False) == (expected.loss, None)
