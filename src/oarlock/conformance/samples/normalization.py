"""Samples of softmax and the normalisation layers."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import POSITIVE, SPOILED, between, exactly, scalar, tensor
from oarlock.conformance.records import case, record
from oarlock.graph import Array
from oarlock.ops import normalization as ops

_EPSILON = 1e-3  # large enough for its loss to show


def _affine(x: Array, weight: Array | None, bias: Array | None, shape: Any) -> Array:
    x = x if weight is None else x * weight.reshape(shape)
    return x if bias is None else x + bias.reshape(shape)


def _standardized(x: Array, axes: tuple[int, ...], epsilon: float) -> list[Array]:
    center, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return [(x - center) / np.sqrt(variance + epsilon), center, variance]


def _along(x: Array, axis: int) -> list[int]:
    return [size if other == axis else 1 for other, size in enumerate(x.shape)]


def _softmax(x: Array, axis: int) -> Any:
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def _layer_norm(x: Array, weight: Any, bias: Any, begin_norm_axis: int, epsilon: float) -> list[Array]:
    y, *moments = _standardized(x, tuple(range(begin_norm_axis, x.ndim)), epsilon)
    return [_affine(y, weight, bias, x.shape[begin_norm_axis:]), *moments]


def _batch_norm(
    x: Array, center: Any, variance: Any, weight: Any, bias: Any, axis: int, epsilon: float
) -> Any:
    shape = _along(x, axis)
    return _affine(
        (x - center.reshape(shape)) / np.sqrt(variance.reshape(shape) + epsilon), weight, bias, shape
    )


def _batch_norm_training(x: Array, weight: Any, bias: Any, axis: int, epsilon: float) -> list[Array]:
    y, center, variance = _standardized(x, tuple(other for other in range(x.ndim) if other != axis), epsilon)
    return [_affine(y, weight, bias, _along(x, axis)), center.ravel(), variance.ravel()]


def _group_norm(x: Array, weight: Any, bias: Any, groups: int, epsilon: float) -> Array:
    parts = [_standardized(part, tuple(range(1, x.ndim)), epsilon)[0] for part in np.split(x, groups, 1)]
    return _affine(np.concatenate(parts, 1), weight, bias, _along(x, 1))


def _rms_norm(x: Array, weight: Any, begin_norm_axis: int, epsilon: float) -> Array:
    power = np.mean(x**2, tuple(range(begin_norm_axis, x.ndim)), keepdims=True)
    return _affine(x / np.sqrt(power + epsilon), weight, None, x.shape[begin_norm_axis:])


for op, formula in ((ops.softmax, _softmax), (ops.log_softmax, lambda x, axis: np.log(_softmax(x, axis)))):
    record(
        op,
        case(tensor(3, 37), axis=1),
        case(tensor(2, 5, 19), axis=1),
        case(tensor(3, 10, domain=between(500, 510)), axis=1),
        case(tensor(3, 1), axis=1),
        case(tensor(2, 0), axis=1),
        case(exactly([[-np.inf, 0, 1], [-np.inf] * 3, [np.nan, 0, 1], [np.inf, 0, 1]]), axis=1),
        expected=formula,
        invalid=[case(tensor(3), axis=1)],
    )
record(
    ops.layer_norm,
    case(tensor(3, 37), tensor(37), tensor(37), begin_norm_axis=1, epsilon=_EPSILON),
    case(tensor(2, 3, 4, 9), None, tensor(4, 9), begin_norm_axis=2, epsilon=_EPSILON),
    case(tensor(2, 19, domain=between(20, 23)), None, None, begin_norm_axis=0, epsilon=_EPSILON),
    case(tensor(0, 4), tensor(4), None, begin_norm_axis=1, epsilon=_EPSILON),
    case(tensor(5, 19, domain=SPOILED), None, None, begin_norm_axis=1, epsilon=_EPSILON),
    expected=_layer_norm,
    invalid=[case(tensor(2, 3), tensor(2), None, begin_norm_axis=1, epsilon=_EPSILON)],
)
for_19, for_5 = ((tensor(n), tensor(n, domain=POSITIVE)) for n in (19, 5))
record(
    ops.batch_norm,
    case(tensor(2, 19, 3, 5), *for_19, tensor(19), tensor(19), axis=1, epsilon=_EPSILON),
    case(tensor(2, 7, 5), *for_5, None, None, axis=2, epsilon=_EPSILON),
    case(tensor(0, 5), *for_5, tensor(5), None, axis=1, epsilon=_EPSILON),
    expected=_batch_norm,
    invalid=[case(tensor(2, 4), *for_5, None, None, axis=1, epsilon=_EPSILON)],
    slack=3,
)
record(
    ops.batch_norm_training,
    case(tensor(2, 19, 3, 5), tensor(19), tensor(19), axis=1, epsilon=_EPSILON),
    case(tensor(3, 7, 5, domain=between(20, 23)), None, None, axis=2, epsilon=_EPSILON),
    case(tensor(9, 33), tensor(33), None, axis=1, epsilon=_EPSILON),
    expected=_batch_norm_training,
    invalid=[case(tensor(2, 4), tensor(3), None, axis=1, epsilon=_EPSILON)],
    slack=3,
)
record(
    ops.running_average,
    case(tensor(37), tensor(37), scalar(0.9)),
    case(tensor(0), tensor(0), scalar(0.5)),
    expected=lambda old, new, momentum: new + (old - new) * momentum,
    invalid=[case(tensor(2), tensor(3), scalar(0.9))],
)
record(
    ops.group_norm,
    case(tensor(2, 18, 3, 5), tensor(18), tensor(18), groups=3, epsilon=_EPSILON),
    case(tensor(3, 4, 9), None, None, groups=4, epsilon=_EPSILON),
    case(tensor(0, 6), tensor(6), None, groups=1, epsilon=_EPSILON),
    expected=_group_norm,
    invalid=[case(tensor(2, 5, 3), None, None, groups=groups, epsilon=_EPSILON) for groups in (2, 0)],
    slack=3,
)
record(
    ops.rms_norm,
    case(tensor(3, 37), tensor(37), begin_norm_axis=1, epsilon=_EPSILON),
    case(tensor(2, 3, 5), None, begin_norm_axis=1, epsilon=_EPSILON),
    case(tensor(0, 4), tensor(4), begin_norm_axis=1, epsilon=_EPSILON),
    expected=_rms_norm,
    invalid=[case(tensor(2, 3), tensor(2), begin_norm_axis=1, epsilon=_EPSILON)],
)
