"""Samples of the losses."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import POSITIVE, UNIT, between, exactly, index, tensor
from oarlock.conformance.records import Case, case, record
from oarlock.graph import Array
from oarlock.graph.dtypes import int32, int64
from oarlock.ops import loss as ops


def _weighted_likelihood(
    scores: Array, target: Array, weight: Array | None, axis: int, reduction: str, count_all: bool
) -> Any:
    """`target` is a distribution along `axis`, or zeros for an ignored row."""
    scores, target = np.moveaxis(scores, axis, -1), np.moveaxis(target, axis, -1)
    counts = np.ones(target.shape[:-1]) * target.any(-1) if weight is None else target @ weight
    losses = -(scores * target).sum(-1) * counts
    if reduction == "mean":
        return losses.sum() / (losses.size if count_all else counts.sum() or 1)
    return losses.sum() if reduction == "sum" else losses


def _one_hot(x: Array, label: Array, axis: int, ignore_index: int, smoothing: float = 0) -> Any:
    label = label.reshape(*x.shape[:axis], *x.shape[axis + 1 :], 1)
    target = (label == np.arange(x.shape[axis])) * (1 - smoothing) + smoothing / x.shape[axis]
    return np.moveaxis(target * (label != ignore_index), -1, axis)


def _cross_entropy(
    x: Array,
    label: Array,
    weight: Array | None,
    axis: int,
    ignore_index: int,
    reduction: str,
    soft_label: bool,
    use_softmax: bool,
    smoothing: float,
) -> Any:
    scores = x - np.logaddexp.reduce(x, axis, keepdims=True) if use_softmax else np.log(x)
    if soft_label:
        target = label * (1 - smoothing) + smoothing / x.shape[axis]
    else:
        target = _one_hot(x, label, axis, ignore_index, smoothing)
    losses = _weighted_likelihood(
        scores, target, weight, axis, reduction, weight is None and ignore_index < 0
    )
    if reduction != "none":
        return losses
    return np.expand_dims(losses, axis) if soft_label or smoothing else losses.reshape(label.shape)


def _nll(x: Array, label: Array, weight: Array | None, ignore_index: int, reduction: str) -> Any:
    return _weighted_likelihood(x, _one_hot(x, label, 1, ignore_index), weight, 1, reduction, False)


def _huber(x: Array, label: Array, delta: float) -> Any:
    near = np.minimum(np.abs(x - label), delta)
    return near**2 / 2 + delta * (np.abs(x - label) - near)


def _bce(x: Array, label: Array, pos_weight: Any = 1) -> Any:
    return -pos_weight * label * np.log(np.maximum(x, np.exp(-100.0))) - (1 - label) * np.log(1 - x)


def _kl(x: Array, label: Array, log_target: bool) -> Any:
    return np.exp(label) * (label - x) if log_target else np.log(label**label) - label * x


def _classified(x: Any, label: Any, weight: Any = None, **attrs: Any) -> Case:
    usual = {"axis": 1, "ignore_index": -100, "reduction": "mean", "soft_label": False, "use_softmax": True}
    return case(x, label, weight, **usual | {"smoothing": 0.0} | attrs)


_WEIGHT = tensor(5, domain=POSITIVE)
record(
    ops.cross_entropy,
    _classified(tensor(7, 19), index(7, below=19)),
    _classified(tensor(3, 5), exactly([1, -100, 4], int64, smooth=True)),
    _classified(tensor(9, 5), index(9, 1, below=5, dtype=int32), _WEIGHT, ignore_index=2),
    _classified(tensor(2, 5, 3), index(2, 3, below=5), ignore_index=2, reduction="none"),
    _classified(tensor(4, 5, domain=between(-150, 150)), index(4, below=5), reduction="sum"),
    _classified(tensor(9, 5), index(9, below=5), ignore_index=2, smoothing=0.2),
    _classified(tensor(3, 5), tensor(3, 5, domain=UNIT), _WEIGHT, soft_label=True, smoothing=0.1),
    _classified(tensor(3, 5, domain=UNIT), index(3, below=5), use_softmax=False, reduction="none"),
    _classified(tensor(0, 5), index(0, below=5), reduction="sum"),
    expected=_cross_entropy,
    invalid=[
        _classified(tensor(2, 5), exactly([0, 5], int64)),
        _classified(tensor(2, 5), exactly([0, -1], int64)),
        _classified(tensor(2, 5), index(3, below=5)),
        _classified(tensor(2, 5), tensor(2, 5)),
        _classified(tensor(2, 5), index(2, below=5), reduction="median"),
    ],
    slack=3,
)
record(
    ops.nll_loss,
    case(tensor(9, 5), index(9, below=5), _WEIGHT, ignore_index=2, reduction="mean"),
    case(tensor(2, 5, 3), index(2, 3, below=5), None, ignore_index=-100, reduction="none"),
    case(tensor(2, 5), exactly([-100, -100], int64), None, ignore_index=-100, reduction="mean"),
    expected=_nll,
    invalid=[case(tensor(2, 5), exactly([0, 5], int64), None, ignore_index=-100, reduction="sum")],
)
record(
    ops.huber_loss,
    case(tensor(3, 37), tensor(3, 37), delta=1.5),
    case(exactly([-2, 0, 2]), exactly([0, 0, 0]), delta=2.0),
    expected=_huber,
    invalid=[case(tensor(3), tensor(3, 1), delta=1.0)],
)
record(
    ops.log_loss,
    case(tensor(3, 37, domain=UNIT), tensor(3, 37, domain=UNIT), epsilon=0.01),
    case(exactly([0, 1, 1]), exactly([1, 0, 1]), epsilon=0.25),
    expected=lambda p, q, epsilon: -q * np.log(p + epsilon) - (1 - q) * np.log(1 - p + epsilon),
)
record(
    ops.bce_loss,
    case(tensor(3, 37, domain=UNIT), tensor(3, 37, domain=UNIT)),
    case(exactly([0, 0.5]), exactly([0, 1])),
    expected=_bce,
    invalid=[case(exactly([1.5]), exactly([1])), case(tensor(3, domain=UNIT), tensor(2))],
)
record(
    ops.bce_with_logits,
    case(tensor(3, 37), tensor(3, 37, domain=UNIT), tensor(37, domain=POSITIVE)),
    case(exactly([0, 0, 4], smooth=True), exactly([0, 1, 1], smooth=True), None),
    expected=lambda x, label, weight: _bce(1 / (1 + np.exp(-x)), label, 1 if weight is None else weight),
    invalid=[case(tensor(3), tensor(3, 1), None)],
)
record(
    ops.kldiv_loss,
    case(tensor(3, 37), tensor(3, 37, domain=UNIT), log_target=False),
    case(tensor(19), tensor(19), log_target=True),
    case(tensor(2), exactly([0, 1]), log_target=False),
    expected=_kl,
    invalid=[case(tensor(3), tensor(2), log_target=False)],
)
