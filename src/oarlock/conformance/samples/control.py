"""Samples of the operators with nested graphs or effects."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.conformance.operands import between, exactly, mask, scalar, tensor
from oarlock.conformance.records import ByDtype, case, record
from oarlock.graph import TensorType, build
from oarlock.graph.dtypes import FLOATS, bool_, float32, float64, int32
from oarlock.ops import control as ops
from oarlock.ops.normalization import running_average
from oarlock.ops.scanning import scan


def _branch(function: Callable[..., Any]) -> ByDtype:
    return ByDtype(lambda dtype: build(function, [TensorType(dtype, (3, 37)), TensorType(dtype, (37,))]))


def _on_state(function: Callable[..., Any]) -> ByDtype:
    return ByDtype(lambda dtype: build(function, [TensorType(int32, ()), TensorType(dtype, (3, 37))]))


_PAIR = tensor(3, 37), tensor(37)
_BRANCHES = {"then": _branch(lambda x, y: [x * y, y]), "otherwise": _branch(lambda x, y: [x * x, -y])}
_STATE = tensor(3, 37, domain=between(-1, 1))
_POSITIVE = _on_state(lambda left, x: left > 0)
_DOUBLE = _on_state(lambda left, x: [left - 1, x + x])

record(
    ops.if_,
    case(exactly(True, bool_, smooth=True), *_PAIR, **_BRANCHES),
    case(scalar(False, bool_), *_PAIR, **_BRANCHES),
    expected=lambda flag, x, y, **_: [x * y, y] if flag else [x * x, -y],
    dtypes=[*FLOATS, int32],
    invalid=[
        case(mask(2), *_PAIR, **_BRANCHES),
        case(mask(), tensor(3), tensor(37), **_BRANCHES),
        case(mask(), *_PAIR, then=_branch(lambda x, y: x), otherwise=_branch(lambda x, y: y)),
    ],
)
record(
    ops.while_,
    *(case(scalar(turns, int32), _STATE, condition=_POSITIVE, body=_DOUBLE) for turns in (3, 0)),
    expected=lambda turns, x, **_: [0, x * 2**turns],
    dtypes=[*FLOATS, int32],
    gradient=False,
    invalid=[
        case(scalar(1, int32), _STATE, condition=_DOUBLE, body=_DOUBLE),
        case(scalar(1, int32), _STATE, condition=_POSITIVE, body=_POSITIVE),
    ],
)


def _averages(state: Any, rows: Any, kept: Any, *, reverse: bool, **_: Any) -> Any:
    order = slice(None, None, -1 if reverse else 1)
    return np.stack([state := state * kept + row * (1 - kept) for row in rows[order]])[order]


_AVERAGING = {"step": running_average, "settings": (), "carried": 1, "sliced": 1}
_MOMENTUM = tensor(domain=between(0.2, 0.9))
record(
    scan,
    *(case(tensor(37), tensor(3, 37), _MOMENTUM, reverse=flag, **_AVERAGING) for flag in (False, True)),
    expected=_averages,
    dtypes=[float32, float64],
    invalid=[
        case(tensor(1), tensor(3, 37), _MOMENTUM, reverse=False, **_AVERAGING),
        case(tensor(37), tensor(0, 37), _MOMENTUM, reverse=False, **_AVERAGING),
    ],
    kept=[3],
)
record(ops.print_, case(tensor(2, 3), message="sample", limit=20, turns=None))
record(
    ops.by_phase,
    *(case(tensor(3), tensor(3), training=flag) for flag in (True, False)),
    expected=lambda trained, tested, training: trained if training else tested,
    invalid=[case(tensor(3), tensor(4), training=True)],
)
