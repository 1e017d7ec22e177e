"""Samples of pooling."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.conformance.operands import SPOILED, TIES, Operand, between, exactly, tensor
from oarlock.conformance.records import Case, case, record
from oarlock.graph import Array
from oarlock.graph.dtypes import int64
from oarlock.ops import pooling as ops
from oarlock.ops.windows import Ints, Paddings

_NONE, _SAME = ((0, 0), (0, 0)), ((1, 1), (1, 1))


def _pooled(x: Array, rows: list[slice], columns: list[slice], reduce: Callable[..., Any]) -> Array:
    y = np.zeros((*x.shape[:2], len(rows), len(columns)))
    for i, j in np.ndindex(y.shape[2:]):
        y[:, :, i, j] = reduce(x[:, :, rows[i], columns[j]], axis=(2, 3))
    return y


def _sliding(
    x: Array, fill: float, reduce: Any, kernel_size: Ints, strides: Ints, paddings: Paddings, ceil_mode: bool
) -> Array:
    x = np.pad(x, [(0, 0), (0, 0), *paddings], constant_values=fill)
    rounded = math.ceil if ceil_mode else math.floor
    rows, columns = (
        [slice(n * stride, n * stride + size) for n in range(rounded((length - size) / stride) + 1)]
        for length, size, stride in zip(x.shape[2:], kernel_size, strides)
    )
    return _pooled(x, rows, columns, reduce)


def _adaptive(reduce: Callable[..., Any]) -> Callable[..., Array]:
    def formula(x: Array, output_size: Ints) -> Array:
        rows, columns = (
            [slice(math.floor(n * length / count), math.ceil((n + 1) * length / count)) for n in range(count)]
            for length, count in zip(x.shape[2:], output_size)
        )
        return _pooled(x, rows, columns, reduce)

    return formula


def _pool(x: Operand, size: Ints, strides: Ints, paddings: Paddings, ceil_mode: bool, **more: Any) -> Case:
    return case(x, kernel_size=size, strides=strides, paddings=paddings, ceil_mode=ceil_mode, **more)


def _cases(**more: Any) -> list[Case]:
    return [
        _pool(tensor(2, 19, 7, 8), (3, 3), (2, 2), _SAME, False, **more),
        _pool(tensor(1, 3, 6, 37), (2, 2), (2, 2), _NONE, False, **more),
        _pool(tensor(2, 2, 8, 7, domain=between(-3, -1)), (3, 2), (2, 3), ((1, 1), (0, 0)), True, **more),
        _pool(tensor(0, 2, 4, 4), (2, 2), (1, 1), _NONE, False, **more),
        _pool(tensor(1, 3, 6, 6, domain=SPOILED), (2, 2), (2, 2), _NONE, False, **more),
    ]


def _invalid(**more: Any) -> list[Case]:
    return [
        _pool(tensor(1, 1, 2, 2), (3, 3), (1, 1), _NONE, False, **more),
        _pool(tensor(1, 1, 4, 4), (2, 2), (0, 1), _NONE, False, **more),
        _pool(tensor(4, 4), (2, 2), (1, 1), _NONE, False, **more),
    ]


record(
    ops.max_pool2d,
    *_cases(),
    _pool(tensor(1, 17, 5, 5, domain=TIES), (3, 3), (1, 1), _SAME, False),
    expected=lambda x, **attrs: _sliding(x, -math.inf, np.max, **attrs),
    invalid=_invalid(),
)
record(
    ops.avg_pool2d,
    *_cases(exclusive=True),
    _pool(tensor(2, 5, 8, 6), (3, 3), (2, 2), _SAME, True, exclusive=False),
    expected=lambda x, exclusive, **attrs: _sliding(x, math.nan if exclusive else 0, np.nanmean, **attrs),
    invalid=_invalid(exclusive=True),
)
_BAD_OUTPUTS = [case(tensor(1, 1, 4, 4), output_size=(0, 1)), case(tensor(4, 4), output_size=(1, 1))]
record(
    ops.adaptive_avg_pool2d,
    case(tensor(2, 19, 7, 5), output_size=(1, 1)),
    case(tensor(2, 3, 6, 8), output_size=(3, 2)),
    case(tensor(2, 3, 7, 10), output_size=(3, 4)),
    case(tensor(1, 2, 2, 3), output_size=(3, 5)),
    case(tensor(0, 2, 4, 4), output_size=(2, 2)),
    expected=_adaptive(np.mean),
    invalid=_BAD_OUTPUTS,
)
record(
    ops.adaptive_max_pool2d,
    case(tensor(2, 19, 7, 5), output_size=(1, 1)),
    case(tensor(1, 2, 5, 3), output_size=(2, 2)),
    case(tensor(1, 2, 4, 4, domain=TIES), output_size=(1, 1)),
    case(tensor(0, 2, 4, 4), output_size=(2, 2)),
    expected=_adaptive(np.max),
    invalid=_BAD_OUTPUTS,
)
record(
    ops.max_of_bins,
    case(tensor(2, 3, 5), exactly([[0, 1, 1], [2, 3, 4]], int64, smooth=True)),
    expected=lambda x, cells: [x[..., cells].max(3), cells[[0, 1], x[..., cells].argmax(3)]],
    invalid=[case(tensor(2, 3, 5, 5), exactly([[0]], int64))],
)
