"""Losses. The two that pick a class also reduce, as their divisors depend on the labels."""

from __future__ import annotations

import math

from oarlock.graph import Gradients, Value, sizes
from oarlock.graph.dtypes import FLOATS, INTEGERS, int32, int64
from oarlock.ops.activation import log_sigmoid
from oarlock.ops.creation import positions
from oarlock.ops.define import common_dtype, composite, replaced, require, require_axes, require_shape
from oarlock.ops.elementwise import abs_, equal, exp, log, log1p, maximum, to, where, widened
from oarlock.ops.indexing import check, checked_index, take_rows
from oarlock.ops.movement import along, reshape
from oarlock.ops.normalization import log_softmax
from oarlock.ops.reduction import sum_

_LOG_OF_ZERO = -1e20  # Paddle's stand-in, for probabilities given directly


def _total(x: Value) -> Value:
    return sum_(x, axis=tuple(range(x.ndim)), keepdim=False)


def _reduced(losses: Value, counts: Value | None, reduction: str) -> Value:
    """A mean divides by the sum of `counts`, or else by the number of losses."""
    require(reduction in ("none", "sum", "mean"), f"reduction is 'none', 'sum' or 'mean', not {reduction!r}")
    if reduction != "mean":
        return losses if reduction == "none" else _total(losses)
    if counts is None:
        return _total(losses) / losses.type.size
    return _total(losses) / where(equal(_total(counts), 0), 1, _total(counts))


def _classes(x: Value, label: Value, axis: int, ignore_index: int) -> tuple[Value, Value]:
    """The labels with `axis` kept at length 1, and which of them are ignored."""
    if label.dtype not in INTEGERS:
        raise ValueError("labels must be integers, unless they are declared as soft labels")
    kept = replaced(x.shape, axis, 1)
    require_shape("label", label, kept if label.ndim == x.ndim else replaced(x.shape, axis))
    label = reshape(to(label, int64), shape=kept)
    ignored = equal(label, ignore_index)
    return checked_index(where(ignored, 0, label), x.shape[axis], negative=False), ignored


def _picked(x: Value, classes: Value, axis: int) -> Value:
    # A masked sum rather than a gather: it fuses with the softmax, and its gradient scatters nothing.
    return sum_(where(equal(positions(x, axis), classes), x, 0), axis=(axis,), keepdim=True)


def _hard_loss(
    scores: Value, label: Value, weight: Value | None, axis: int, ignore_index: int
) -> tuple[Value, Value]:
    """Each label's loss, and how much it counts in a mean."""
    classes, ignored = _classes(scores, label, axis, ignore_index)
    losses = where(ignored, 0, -_picked(scores, classes, axis))
    if weight is None:
        return losses, to(~ignored, scores.dtype)
    counts = where(ignored, 0, take_rows(to(weight, scores.dtype), classes, axis=0))
    return losses * counts, counts


def _soft_loss(scores: Value, target: Value, weight: Value | None, axis: int) -> tuple[Value, Value | None]:
    scores = where(equal(target, 0) & equal(scores, -math.inf), 0, scores)
    losses = -sum_(target * scores, axis=(axis,), keepdim=True)
    if weight is None:
        return losses, None
    counts = sum_(target * along(to(weight, scores.dtype), axis, scores.ndim), axis=(axis,), keepdim=True)
    return losses * counts, counts


@composite(FLOATS)
def cross_entropy(
    x: Value,
    label: Value,
    weight: Value | None,
    *,
    axis: int,
    ignore_index: int,
    reduction: str,
    soft_label: bool,
    use_softmax: bool,
    smoothing: float,
) -> Value:
    """Unreduced, it has the label's shape; with soft or smoothed labels, that of `x` with `axis` at 1."""
    require_axes([axis], x.ndim)
    require_shape("weight", weight, [x.shape[axis]])
    wide = widened(x)
    if use_softmax:
        scores = log_softmax(wide, axis=axis)
    else:
        scores = where(equal(wide, 0), _LOG_OF_ZERO, log(where(equal(wide, 0), 1, wide)))

    def smoothed(target: Value) -> Value:
        target = to(target, wide.dtype)
        return (target * x.shape[axis] * (1 - smoothing) + smoothing) / x.shape[axis] if smoothing else target

    counts: Value | None
    if soft_label:
        require_shape("a soft label", label, x.shape)
        losses, counts = _soft_loss(scores, smoothed(label), weight, axis)
    elif smoothing:
        classes, ignored = _classes(x, label, axis, ignore_index)
        target = where(ignored, 0, smoothed(equal(positions(x, axis), classes)))
        losses, counts = _soft_loss(scores, target, weight, axis)
        counts = counts or to(~ignored, wide.dtype)
    else:
        losses, counts = _hard_loss(scores, label, weight, axis, ignore_index)
        losses = reshape(losses, shape=label.shape)
    if weight is None and ignore_index < 0:
        counts = None  # as in Paddle, the ignored rows then stay in the divisor
    return to(_reduced(losses, counts, reduction), x.dtype)


@composite(FLOATS)
def nll_loss(x: Value, label: Value, weight: Value | None, *, ignore_index: int, reduction: str) -> Value:
    """`x` holds log-probabilities, with the classes along axis 1."""
    require(x.ndim >= 2, "needs axes for the batch and the classes")
    require_shape("weight", weight, [x.shape[1]])
    losses, counts = _hard_loss(widened(x), label, weight, 1, ignore_index)
    return to(_reduced(reshape(losses, shape=replaced(x.shape, 1)), counts, reduction), x.dtype)


def _paired(x: Value, label: Value) -> tuple[Value, Value]:
    common_dtype(x, label)
    require(sizes.shapes_agree(x.shape, label.shape), "shapes differ")
    return widened(x), widened(label)


@composite(FLOATS)
def huber_loss(x: Value, label: Value, *, delta: float) -> Value:
    """With `e = abs(x - label)`: `e * e / 2` up to `delta`, and `delta * (e - delta / 2)` beyond."""
    wide, target = _paired(x, label)
    error = wide - target
    return to(where(abs_(error) <= delta, 0.5 * error * error, delta * (abs_(error) - 0.5 * delta)), x.dtype)


@composite(FLOATS)
def log_loss(x: Value, label: Value, *, epsilon: float) -> Value:
    """`(label - 1) * log(1 - x + epsilon) - label * log(x + epsilon)`."""
    p, target = _paired(x, label)
    return to((target - 1) * log(1 - p + epsilon) - target * log(p + epsilon), x.dtype)


def _clamped_logs(p: Value) -> tuple[Value, Value]:
    return maximum(log(p), -100), maximum(log1p(-p), -100)


@composite(FLOATS)
def bce_loss(x: Value, label: Value) -> Value:
    """`(label - 1) * log(1 - x) - label * log(x)`, for `x` in [0, 1]. No logarithm is below -100."""
    p, target = _paired(x, label)
    outside = (p < 0) | (p > 1)
    zero = check(
        to(outside, int32), ~outside, 0, error=ValueError, problem="{operator}: an input is outside [0, 1]"
    )
    positive, negative = _clamped_logs(p + to(zero, p.dtype))  # reading the check keeps it in the graph
    return to((target - 1) * negative - target * positive, x.dtype)


@bce_loss.gradient
def _bce_grad(g: Value, out: Value, x: Value, label: Value) -> Gradients:
    g, p, target = widened(g), widened(x), widened(label)
    positive, negative = _clamped_logs(p)
    return g * (p - target) / maximum(p * (1 - p), 1e-12), g * (negative - positive)


@composite(FLOATS)
def bce_with_logits(x: Value, label: Value, pos_weight: Value | None) -> Value:
    """`(label - 1) * log_sigmoid(-x) - pos_weight * label * log_sigmoid(x)`."""
    logit, target = _paired(x, label)
    positive = target if pos_weight is None else target * to(pos_weight, logit.dtype)
    return to((target - 1) * log_sigmoid(-logit) - positive * log_sigmoid(logit), x.dtype)


@composite(FLOATS)
def kldiv_loss(x: Value, label: Value, *, log_target: bool) -> Value:
    """`label * (log(label) - x)`, or 0 where `label <= 0`. With `log_target`, `label` is a logarithm."""
    scores, target = _paired(x, label)
    if log_target:
        return to(exp(target) * (target - scores), x.dtype)
    absent = target <= 0
    return to(where(absent, 0, target * where(absent, 0, log(where(absent, 1, target)) - scores)), x.dtype)
