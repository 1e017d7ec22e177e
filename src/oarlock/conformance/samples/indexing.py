"""Samples of reading and writing at positions that are tensors."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import NONZERO, POSITIVE, exactly, index, mask, scalar, tensor
from oarlock.conformance.records import TESTED, case, record
from oarlock.graph import Array
from oarlock.graph.dtypes import ALL, FLOATS, bool_, float32, int32, int64
from oarlock.ops import indexing as ops

_PROBLEM = {"error": IndexError, "problem": "{value} is not below {limit}"}


def _written(x: Array, place: Any, value: Array, accumulate: bool) -> Array:
    if accumulate:
        np.add.at(x, place, value)
    else:
        x[place] = value
    return x


def _place(indices: Any, axis: int) -> Any:
    return (*[slice(None)] * axis, *indices)


def _put_along_axis(x: Array, positions: Array, value: Array, axis: int, accumulate: bool) -> Array:
    place: list[Any] = list(np.indices(x.shape, sparse=True))
    place[axis] = positions
    return _written(x, tuple(place), value, accumulate)


def _embedding(x: Array, weight: Array, padding_idx: int | None) -> Any:
    if padding_idx is not None:
        weight[padding_idx] = 0
    return weight[x]


record(
    ops.check,
    case(tensor(3, 37), exactly(np.ones((3, 37)), bool_), scalar(5), **_PROBLEM),
    case(tensor(0), mask(0), scalar(5), **_PROBLEM),
    invalid=[
        case(tensor(3), mask(2), scalar(5), **_PROBLEM),
        case(exactly(np.arange(37)), exactly(np.arange(37) < 36, bool_), scalar(36), **_PROBLEM),
        case(exactly([-4, 1]), exactly([False, True], bool_), scalar(3), **_PROBLEM),
    ],
)
record(
    ops.checked_divisor,
    case(tensor(3, 37, domain=NONZERO)),
    case(scalar(3)),
    expected=lambda y: y,
    invalid=[case(exactly([1, 0, 2])), case(scalar(0)), case(tensor(2, dtype=float32))],
)
record(
    ops.take_rows,
    case(tensor(5, 37), index(2, 4, below=5), axis=0),
    case(tensor(3, 23), index(37, below=23), axis=1),
    case(tensor(2, 4, 3), index(6, least=-3, below=9), axis=1),  # clamped
    case(tensor(4, 3), scalar(2, int64), axis=0),
    case(tensor(4, 3), index(0, below=4), axis=0),
    case(tensor(0, 3), index(0, below=1), axis=0),
    invalid=[
        case(tensor(4), index(2, below=4, dtype=int32), axis=0),
        case(tensor(0), index(2, below=1), axis=0),
    ],
)
record(
    ops.put_rows,
    case(tensor(5, 37), index(7, below=5), tensor(7, 37), axis=0, accumulate=True),
    case(tensor(5, 37), index(7, below=5), tensor(7, 37), axis=0, accumulate=False),
    case(tensor(3, 9), index(37, below=9), tensor(3, 37), axis=1, accumulate=True),
    case(tensor(9), index(70, least=-3, below=12), tensor(70), axis=0, accumulate=False),
    case(tensor(4, 3), index(0, below=4), tensor(0, 3), axis=0, accumulate=False),
    invalid=[
        case(tensor(4, 3), index(2, below=4), tensor(2, 2), axis=0, accumulate=True),
        case(tensor(4), index(2, 2, below=4), tensor(2, 2), axis=0, accumulate=True),
    ],
)
record(
    ops.reduce_at,
    case(tensor(3), index(5, below=3), tensor(5), reduce="amax"),
    case(exactly([2, 0, 3]), exactly([0, 0, 1, 1], int64), exactly([0, 4, 0, 5]), reduce="mul"),
    case(tensor(3), index(4, below=3), tensor(4), reduce="mul"),
    case(tensor(3), index(0, below=3), tensor(0), reduce="amin"),
    invalid=[
        case(tensor(3), index(2, below=3), tensor(3), reduce="amax"),
        case(tensor(3), index(2, below=3), tensor(2), reduce="add"),
    ],
)
record(
    ops.gather,
    case(tensor(5, 37), index(7, least=-5, below=5), axis=0),
    case(tensor(3, 23), index(2, 19, below=23, dtype=int32), axis=1),
    case(tensor(4, 3), index(below=3), axis=1),
    case(tensor(4, 3), index(0, below=4), axis=0),
    expected=lambda x, positions, axis: np.take(x, positions, axis),
    invalid=[
        case(tensor(4), exactly([1, 4], int64), axis=0),
        case(tensor(4), exactly([-5], int64), axis=0),
        case(tensor(4), tensor(2), axis=0),
        case(tensor(4), index(2, below=4), axis=1),
    ],
)
record(
    ops.index_get,
    case(tensor(4, 5, 19), index(3, 1, below=4), index(2, least=-5, below=5), axis=0),
    case(tensor(3, 4, 6), index(19, below=4), index(below=6, dtype=int32), axis=1),
    case(tensor(4, 3), index(0, below=4), axis=0),
    expected=lambda x, *indices, axis: x[_place(indices, axis)],
    invalid=[
        case(tensor(4, 3), exactly([0], int64), exactly([3], int64), axis=0),
        case(tensor(4, 3), index(2, below=4), index(3, below=3), axis=0),
        case(tensor(4, 3), index(2, below=3), index(2, below=3), axis=1),
    ],
)
record(
    ops.index_put,
    case(tensor(4, 5, 19), tensor(19), index(3, 1, below=4), index(2, below=5), axis=0, accumulate=False),
    case(
        tensor(3, 4, 6), tensor(3, 19), index(19, least=-4, below=4), index(below=6), axis=1, accumulate=True
    ),
    case(tensor(4, 3), scalar(1), index(0, below=4), axis=0, accumulate=False),
    case(tensor(2, 3), tensor(3000, 3, domain=POSITIVE), index(3000, below=2), axis=0, accumulate=True),
    expected=lambda x, value, *indices, axis, accumulate: _written(
        x, _place(indices, axis), value, accumulate
    ),
    invalid=[
        case(tensor(4), tensor(1), exactly([4], int64), axis=0, accumulate=False),
        case(tensor(4), tensor(3), index(2, below=4), axis=0, accumulate=False),
    ],
)
record(
    ops.take_along_axis,
    case(tensor(3, 23), index(3, 37, least=-23, below=23), axis=1),
    case(tensor(4, 2, 5), index(3, 1, 5, below=4), axis=0),
    case(tensor(0, 3), index(0, 2, below=3), axis=1),
    expected=np.take_along_axis,
    invalid=[
        case(tensor(2, 3), exactly([[3], [0]], int64), axis=1),
        case(tensor(2, 3), index(2, below=2), axis=0),
    ],
)
record(
    ops.put_along_axis,
    case(tensor(3, 23), index(3, 19, least=-23, below=23), tensor(3, 19), axis=1, accumulate=False),
    case(tensor(4, 2, 5), index(3, 1, 5, below=4), tensor(), axis=0, accumulate=True),
    case(tensor(0, 3), index(0, 2, below=3), scalar(1), axis=1, accumulate=False),
    expected=_put_along_axis,
    invalid=[case(tensor(2, 3), exactly([[3], [0]], int64), scalar(1), axis=1, accumulate=False)],
)
record(
    ops.embedding,
    case(index(2, 7, below=5), tensor(5, 37), padding_idx=None),
    case(index(19, below=3, dtype=int32), tensor(3, 4), padding_idx=1),
    case(index(below=3), tensor(3, 4), padding_idx=None),
    case(index(0, below=3), tensor(3, 4), padding_idx=0),
    expected=_embedding,
    dtypes=FLOATS,
    invalid=[
        case(exactly([-1], int64), tensor(3, 4), padding_idx=None),
        case(tensor(2), tensor(3, 4), padding_idx=None),
        case(index(2, below=3), tensor(3), padding_idx=None),
    ],
)
record(
    ops.one_hot,
    *(case(index(*shape, below=19), num_classes=19, dtype=TESTED) for shape in [(2, 7), (), (0,)]),
    expected=lambda x, num_classes, dtype: np.eye(num_classes)[x],
    dtypes=ALL,
    invalid=[case(exactly([3], int64), num_classes=3, dtype=TESTED)],
)
