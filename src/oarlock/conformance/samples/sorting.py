"""Samples of sorting and selecting."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import SPOILED, TIES, tensor
from oarlock.conformance.records import case, record
from oarlock.graph import Array
from oarlock.ops import sorting as ops


def _order(x: Array, axis: int, descending: bool) -> Any:
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


record(
    ops.argsort,
    case(tensor(3, 37, domain=TIES), axis=1, descending=True),
    case(tensor(9, 2, domain=TIES), axis=0, descending=False),
    case(tensor(2, 0), axis=1, descending=True),
    case(tensor(401, 2, domain=SPOILED), axis=0, descending=True),
    expected=_order,
    invalid=[case(tensor(3), axis=1, descending=False)],
)
record(
    ops.argtopk,
    case(tensor(3, 37, domain=TIES), axis=1, shape=(3, 5), descending=True),
    case(tensor(401, 2, domain=TIES), axis=0, shape=(4, 2), descending=False),
    case(tensor(2, 5), axis=1, shape=(2, 0), descending=True),
    case(tensor(2, 401, domain=SPOILED), axis=1, shape=(2, 3), descending=True),
    expected=lambda x, axis, shape, descending: _order(x, axis, descending).take(range(shape[axis]), axis),
    invalid=[
        case(tensor(3), axis=1, shape=(2,), descending=False),
        case(tensor(3), axis=0, shape=(4,), descending=False),
        case(tensor(2, 3), axis=1, shape=(1, 2), descending=False),
    ],
)
