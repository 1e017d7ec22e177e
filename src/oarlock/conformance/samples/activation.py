"""Samples of the activation functions."""

import math
from typing import Any

import numpy as np

from oarlock.conformance.operands import exactly, tensor
from oarlock.conformance.records import case, record, unary_cases
from oarlock.graph import Array
from oarlock.graph.dtypes import int8
from oarlock.ops import activation as ops

_KINKS = exactly([-3, -2, -1, 0, 1, 2, 3, 6])


def _sigmoid(x: Array) -> Any:
    return (1 + np.tanh(x / 2)) / 2


def _gelu(x: Array, approximate: bool) -> Any:
    if approximate:
        return x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))
    return x * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2


def _elu(x: Array, alpha: float) -> Any:
    return np.maximum(x, 0) + alpha * (np.exp(np.minimum(x, 0)) - 1)


def _softplus(x: Array, beta: float, threshold: float) -> Any:
    return np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta)


def _prelu(x: Array, weight: Array, axis: int) -> Any:
    slopes = weight.reshape(-1, *[1] * (x.ndim - axis - 1)) if weight.size > 1 else weight.item()
    return np.maximum(x, 0) + slopes * np.minimum(x, 0)


def _glu(x: Array, axis: int) -> Any:
    values, gates = np.split(x, 2, axis)
    return values * _sigmoid(gates)


_FORMULAS: list[tuple[Any, dict[str, Any], Any]] = [
    (ops.relu6, {}, lambda x: np.clip(x, 0, 6)),
    (ops.sigmoid, {}, _sigmoid),
    (ops.leaky_relu, {"negative_slope": 0.2}, lambda x, negative_slope: np.maximum(x, negative_slope * x)),
    (ops.elu, {"alpha": 0.7}, _elu),
    (ops.selu, {"scale": 1.2, "alpha": 0.7}, lambda x, scale, alpha: scale * _elu(x, alpha)),
    (ops.celu, {"alpha": 1.5}, lambda x, alpha: alpha * _elu(x / alpha, 1)),
    (ops.silu, {}, lambda x: x * _sigmoid(x)),
    (ops.log_sigmoid, {}, lambda x: -np.logaddexp(0, -x)),
    (ops.softplus, {"beta": 2.0, "threshold": 4.0}, _softplus),
    (ops.mish, {}, lambda x: x * np.tanh(np.logaddexp(0, x))),
    (ops.softsign, {}, lambda x: x / (1 + np.abs(x))),
    (ops.hardtanh, {"low": -1.0, "high": 2.0}, lambda x, low, high: np.clip(x, low, high)),
    (
        ops.hardsigmoid,
        {"slope": 0.25, "offset": 0.5},
        lambda x, slope, offset: np.clip(x * slope + offset, 0, 1),
    ),
    (ops.hardswish, {}, lambda x: x * np.clip(x + 3, 0, 6) / 6),
    (ops.softshrink, {"threshold": 1.0}, lambda x, threshold: x - np.clip(x, -threshold, threshold)),
    (ops.hardshrink, {"threshold": 1.0}, lambda x, threshold: x * (np.abs(x) >= threshold)),
    (ops.tanhshrink, {}, lambda x: x + 1 - 2 * _sigmoid(2 * x)),
    (
        ops.thresholded_relu,
        {"threshold": 1.0, "value": -0.5},
        lambda x, threshold, value: np.where(x > threshold, x, value),
    ),
]
for op, attrs, formula in _FORMULAS:
    record(
        op,
        *unary_cases(**attrs),
        case(_KINKS, **attrs),
        expected=formula,
        invalid=[case(tensor(3, dtype=int8), **attrs)],
    )
record(ops.relu, *unary_cases(), case(_KINKS), expected=lambda x: np.where(x > 0, x, 0))
record(ops.gelu, *unary_cases(approximate=False), case(tensor(3, 37), approximate=True), expected=_gelu)
record(
    ops.prelu,
    case(tensor(2, 5, 19), tensor(5), axis=1),
    case(tensor(3, 19), tensor(19), axis=1),
    case(_KINKS, tensor(1), axis=1),
    expected=_prelu,
    invalid=[case(tensor(2, 3), tensor(2), axis=1)],
)
record(
    ops.glu,
    case(tensor(3, 38), axis=1),
    case(tensor(4, 0), axis=0),
    expected=_glu,
    invalid=[case(tensor(3), axis=0), case(tensor(4), axis=1)],
)
