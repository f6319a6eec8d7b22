"""The focal and seeker losses with their gradients, in float32. `foveal.losses` has them for torch."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foveal.errors import FovealError
from foveal.kernels import _native
from foveal.kernels._native import dense, output

# In the order of the enums in csrc/loss/loss.h. Explicit weights follow the named balances.
REDUCTIONS = ("mean", "sum", "none")
ACTIVATIONS = ("softmax", "sigmoid")
BALANCES = (None, "batch", "visualmesh")
SEEKER_FORMS = ("blended", "tiers")
_INDICES, _BYTES, _FLOATS = range(3)

type Shape = tuple[int, ...]


class LossAndGradient(NamedTuple):
    loss: NDArray[np.float32]  # no axes, or a value per sample under reduction="none"
    gradient: NDArray[np.float32] | None


def focal_loss(
    logits: ArrayLike,
    target: ArrayLike,
    gamma: float = 2.0,
    activation: str = "softmax",
    balance: str | ArrayLike | None = None,
    reduction: str = "mean",
    background: bool = False,
    *,
    gradient: bool = True,
    out: NDArray[np.float32] | None = None,
) -> LossAndGradient:
    """`foveal.losses.focal_loss` and its gradient with respect to the logits, which goes to `out` if that is given.

    Under reduction="none" the gradient is that of each sample's own loss.
    """
    logits, target = np.asarray(logits, np.float32), np.asarray(target)
    named = balance if isinstance(balance, str) else None
    weights = None if balance is None or named is not None else dense(balance, np.float32)
    shape = logits.shape
    check_focal_options(gamma, activation, named, reduction, background)
    integers = target.dtype.kind in "iu" or target.size == 0  # NumPy makes floats of an empty list
    check_focal_shapes(shape, target.shape, integers, None if weights is None else weights.shape)

    # Channels-last memory already is one row per sample, so it needs no copy.
    as_rows = len(shape) > 2 and out is None and np.moveaxis(logits, 1, -1).flags.c_contiguous
    logits = dense(np.moveaxis(logits, 1, -1) if as_rows else logits)
    kind, labels = _encode_target(target, target.shape == shape, as_rows)
    batch, classes, positions = shape[0], shape[1], math.prod(shape[2:])
    if as_rows:
        batch, positions = batch * positions, 1

    loss = np.empty(shape[:1] + shape[2:] if reduction == "none" else (), np.float32)
    slopes = output(out, logits.shape, np.float32, logits, labels) if gradient or out is not None else None
    try:
        _native.focal_loss(
            *(loss, slopes, logits, labels, weights, batch, classes, positions, kind),
            ACTIVATIONS.index(activation),
            BALANCES.index(named) if weights is None else len(BALANCES),
            *(REDUCTIONS.index(reduction), gamma, background),
        )
    except FovealError as error:
        raise FovealError(describe_out_of_range(target, shape, weights) or str(error)) from None
    return LossAndGradient(loss, np.moveaxis(slopes, -1, 1) if as_rows and slopes is not None else slopes)


def seeker_loss(
    prediction: ArrayLike,
    targets: ArrayLike,
    form: str = "blended",
    reduction: str = "mean",
    *,
    gradient: bool = True,
    out: NDArray[np.float32] | None = None,
) -> LossAndGradient:
    """`foveal.losses.seeker_loss` and its gradient with respect to the prediction, which goes to `out` if given."""
    prediction, targets = dense(prediction, np.float32), dense(targets, np.float32)
    check_seeker_options(form, reduction)
    check_seeker_shapes(prediction.shape, targets.shape)
    points, candidates = len(prediction), targets.shape[1] if targets.ndim == 3 else 1
    loss = np.empty(points if reduction == "none" else (), np.float32)
    slopes = output(out, prediction.shape, np.float32, prediction, targets) if gradient or out is not None else None
    _native.seeker_loss(
        loss, slopes, prediction, targets, points, candidates, SEEKER_FORMS.index(form), REDUCTIONS.index(reduction)
    )
    return LossAndGradient(loss, slopes)


def _encode_target(target: NDArray[Any], multi_hot: bool, as_rows: bool) -> tuple[int, NDArray[Any]]:
    if not multi_hot:
        # The largest uint64 would otherwise wrap round to -1, and pass as unlabelled.
        return _INDICES, dense(np.minimum(target, 2**62) if target.dtype == np.uint64 else target, np.int64)
    if as_rows:
        target = np.moveaxis(target, 1, -1)
    if target.dtype.kind in "bu" and target.itemsize == 1:
        return _BYTES, dense(target)
    return _FLOATS, dense(target, np.float32)


# The torch forms share the checks below.


def check_focal_options(gamma: float, activation: str, balance: str | None, reduction: str, background: bool) -> None:
    if not 0 <= gamma < math.inf:
        raise FovealError(f"gamma must be 0 or more, and finite, not {gamma}")
    _check_choice("activation", activation, ACTIVATIONS)
    _check_choice("reduction", reduction, REDUCTIONS)
    if balance not in BALANCES:
        raise FovealError(f"balance must be None, 'batch', 'visualmesh' or a weight per class, not {balance!r}")
    if background and activation != "sigmoid":
        raise FovealError("background=True needs activation='sigmoid': under softmax some class always holds")


def check_focal_shapes(logits: Shape, target: Shape, integer_target: bool, weights: Shape | None) -> None:
    if len(logits) < 2 or logits[1] == 0:
        raise FovealError(f"logits must be [N, classes] or [N, classes, ...], not {list(logits)}")
    if target != logits:
        samples = logits[:1] + logits[2:]
        if target != samples:
            raise FovealError(
                f"target must be indices of shape {list(samples)} or multi-hot of shape {list(logits)}, "
                f"not {list(target)}"
            )
        if not integer_target:
            raise FovealError(f"a target of shape {list(target)} holds class indices, so it must have an integer type")
    if weights is not None and weights != logits[1:2]:
        raise FovealError(f"balance must have one weight for each of {logits[1]} classes, not shape {list(weights)}")


def describe_out_of_range(target: NDArray[Any], logits: Shape, weights: NDArray[Any] | None) -> str | None:
    """The first label or weight that the focal loss refuses, in words."""
    classes = logits[1]
    if target.shape == logits:
        valid, rule = (target >= 0) & (target <= 1), "multi-hot values must be 0 to 1"
    else:
        valid, rule = (target >= -1) & (target < classes), f"labels must be 0 to {classes - 1}, or -1 for unlabelled"
    if not valid.all():
        where = np.argwhere(~valid)[0].tolist()
        return f"target{where} is {target[tuple(where)]}, but {rule}"
    if weights is not None and not (np.isfinite(weights) & (weights >= 0)).all():
        return "class weights must be 0 or more, and finite"
    return None


def check_seeker_options(form: str, reduction: str) -> None:
    _check_choice("form", form, SEEKER_FORMS)
    _check_choice("reduction", reduction, REDUCTIONS)


def check_seeker_shapes(prediction: Shape, targets: Shape) -> None:
    if len(prediction) != 2 or prediction[1] != 2:
        raise FovealError(f"prediction must be [N, 2], not {list(prediction)}")
    if len(targets) not in (2, 3) or targets[0] != prediction[0] or targets[-1] != 2:
        raise FovealError(f"targets must be [{prediction[0]}, T, 2] or [{prediction[0]}, 2], not {list(targets)}")


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise FovealError(f"{name} must be {' or '.join(repr(choice) for choice in choices)}, not {value!r}")
