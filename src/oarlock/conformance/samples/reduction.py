"""Samples of reductions and scans."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.conformance.operands import ANY, SPECIAL, SPOILED, TIES, Domain, between, exactly, tensor
from oarlock.conformance.records import Case, case, record
from oarlock.ops import reduction as ops


def _reductions(domain: Domain = ANY) -> list[Case]:
    return [
        case(tensor(3, 37, domain=domain), axis=(1,), keepdim=False),
        case(tensor(7, 37, domain=domain), axis=(0,), keepdim=True),
        case(tensor(3, 18, 2, 5, domain=domain), axis=(0, 2, 3), keepdim=False),
        case(tensor(domain=domain), axis=(), keepdim=False),
        case(tensor(0, 3, domain=domain), axis=(1,), keepdim=True),
        case(tensor(5, 19, domain=SPOILED), axis=(1,), keepdim=False),
    ]


def _by_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis, keepdim: function(x, axis=axis, keepdims=keepdim)


_OF_NOTHING = case(tensor(2, 0), axis=(1,), keepdim=False)
_LONG = case(tensor(70_001, domain=between(0, 1)), axis=(0,), keepdim=False)
_BAD_AXES = [case(tensor(2, 3), axis=axis, keepdim=False) for axis in [(2,), (0, 0), (-1,)]]

record(
    ops.sum_,
    *_reductions(),
    _OF_NOTHING,
    _LONG,
    case(tensor(9001, 3, domain=between(0, 1)), axis=(0,), keepdim=False),
    case(tensor(4, 1, 35), axis=(0, 1, 2), keepdim=True),
    case(tensor(2, 3), axis=(), keepdim=False),
    invalid=_BAD_AXES,
)
record(
    ops.prod,
    *_reductions(between(0.8, 1.2))[:-1],
    _OF_NOTHING,
    case(tensor(5, 3, domain=SPOILED), axis=(1,), keepdim=False),
    case(exactly([[2, 3, -1], [0, 2, 3], [0, 2, 0], [0, 0, 0]]), axis=(1,), keepdim=False),
    case(exactly([[2, 3, -1], [0, 2, 3]], smooth=True), axis=(1,), keepdim=True),
    invalid=_BAD_AXES,
)
for op in (ops.max_, ops.min_):
    record(
        op,
        *_reductions(),
        case(tensor(5, 37, domain=TIES), axis=(1,), keepdim=True),
        case(tensor(70_001, domain=TIES), axis=(0,), keepdim=False),
        case(tensor(2, 19, domain=between(-3, -1)), axis=(0, 1), keepdim=False),
        invalid=[*_BAD_AXES, _OF_NOTHING],
    )
_UNDEFINED = case(tensor(2, 0, domain=SPECIAL), axis=(1,), keepdim=False)  # the result is NaN
record(ops.mean, *_reductions(), _UNDEFINED, _LONG, expected=_by_numpy(np.mean), invalid=_BAD_AXES)
record(
    ops.logsumexp,
    *_reductions(),
    case(tensor(3, 5, domain=between(500, 510)), axis=(1,), keepdim=True),
    case(exactly([[-np.inf, -np.inf], [np.inf, 0]]), axis=(1,), keepdim=False),
    expected=lambda x, axis, keepdim: np.log(np.exp(x).sum(axis, keepdims=keepdim)),
    invalid=_BAD_AXES,
    slack=10,  # near 500, the gradient inherits the spacing of the result
)
record(
    ops.euclidean_norm,
    *_reductions(),
    case(exactly([[0, 0], [3, -4]]), axis=(1,), keepdim=False),
    expected=lambda x, axis, keepdim: np.sqrt((x * x).sum(axis, keepdims=keepdim)),
    invalid=_BAD_AXES,
)
for search, formula in ((ops.argmax, np.argmax), (ops.argmin, np.argmin)):
    record(
        search,
        case(tensor(3, 37), axis=1, keepdim=False),
        case(tensor(9, 19, domain=TIES), axis=0, keepdim=True),
        case(tensor(0, 3), axis=1, keepdim=False),
        case(tensor(5, 19, domain=SPOILED), axis=1, keepdim=False),
        expected=_by_numpy(formula),
        invalid=[case(tensor(2, 0), axis=1, keepdim=False), case(tensor(2), axis=1, keepdim=False)],
    )
record(
    ops.cumsum,
    case(tensor(3, 37), axis=1),
    case(tensor(4, 2, 3), axis=0),
    case(tensor(2, 0), axis=1),
    invalid=[case(tensor(3), axis=1)],
)
record(
    ops.nonzero,
    case(exactly([[0, 1, 2], [3, 0, 0]]), shape=(3, 2)),
    case(exactly([0, 0]), shape=(0, 1)),
    case(exactly(1), shape=(1, 0)),
    invalid=[case(tensor(2, 3), shape=(6, 1))],
)
