"""Samples of the operators that rearrange elements."""

import numpy as np

from oarlock.conformance.operands import SPECIAL, Operand, scalar, tensor
from oarlock.conformance.records import case, record
from oarlock.graph.dtypes import ALL, int8, int32, int64
from oarlock.ops import movement as ops


def _starts(*numbers: int) -> list[Operand]:
    return [scalar(number, int64) for number in numbers]


record(
    ops.reshape,
    case(tensor(6, 37), shape=(2, 3, 37)),
    case(tensor(4, 5, 6), shape=(10, 12)),
    case(tensor(), shape=(1, 1)),
    case(tensor(3, 0), shape=(0, 5)),
    invalid=[case(tensor(2, 3), shape=(4,)), case(tensor(2, 3), shape=(-2, -3))],
)
record(
    ops.transpose,
    case(tensor(19, 37), perm=(1, 0)),
    case(tensor(2, 17, 3, 5), perm=(0, 2, 3, 1)),
    case(tensor(3, 1, 4), perm=(2, 1, 0)),
    case(tensor(), perm=()),
    case(tensor(0, 3), perm=(1, 0)),
    invalid=[case(tensor(2, 3), perm=(0, 0)), case(tensor(2, 3), perm=(0,))],
)
record(
    ops.expand,
    case(tensor(3, 1), shape=(2, 3, 37)),
    case(tensor(1, 67), shape=(5, 67)),
    case(scalar(1.5), shape=(70,)),
    case(tensor(), shape=()),
    case(tensor(1, 2), shape=(0, 2)),
    dtypes=ALL,  # its gradient is a sum, which float8 lacks
    invalid=[case(tensor(2), shape=(3,)), case(tensor(1, 2), shape=(2,)), case(tensor(1), shape=(-1,))],
)
record(
    ops.strided_slice,
    case(tensor(5, 40), *_starts(1, 2), axes=(0, 1), shape=(3, 37), steps=(1, 1)),
    case(tensor(7, 41), *_starts(6, 1), axes=(0, 1), shape=(3, 20), steps=(-3, 2)),
    case(tensor(2, 37), *_starts(36), axes=(1,), shape=(2, 35), steps=(-1,)),
    case(tensor(4, 6), *_starts(-5, 99), axes=(0, 1), shape=(2, 3), steps=(1, 1)),  # clamped
    case(tensor(4, 6), *_starts(4), axes=(0,), shape=(0, 6), steps=(1,)),
    case(tensor(), axes=(), shape=(), steps=()),
    invalid=[
        case(tensor(4), *_starts(0), axes=(0,), shape=(3,), steps=(2,)),
        case(tensor(4), *_starts(0), axes=(0,), shape=(2,), steps=(0,)),
        case(tensor(4), scalar(0, int32), axes=(0,), shape=(2,), steps=(1,)),
    ],
)
record(
    ops.set_value,
    case(tensor(5, 40), tensor(3, 37), *_starts(1, 2), axes=(0, 1), steps=(1, 1)),
    case(tensor(7, 41), tensor(3, 20), *_starts(6, 1), axes=(0, 1), steps=(-3, 2)),
    case(tensor(4, 6), tensor(2, 3), *_starts(-5, 99), axes=(0, 1), steps=(1, 1)),
    case(tensor(4, 6), tensor(0, 6), *_starts(4), axes=(0,), steps=(1,)),
    case(tensor(), tensor(), axes=(), steps=()),
    invalid=[
        case(tensor(4), tensor(5), *_starts(0), axes=(0,), steps=(1,)),
        case(tensor(4), tensor(2, dtype=int8), *_starts(0), axes=(0,), steps=(1,)),
    ],
)
record(
    ops.concat,
    case(tensor(3, 37), tensor(3, 1), tensor(3, 18), axis=1),
    case(tensor(2, 35), tensor(0, 35), tensor(3, 35), axis=0),
    case(tensor(2, 3, 4), axis=1),
    case(tensor(0, 2), tensor(0, 3), axis=1),
    invalid=[
        case(tensor(2, 3), tensor(3, 3), axis=1),
        case(tensor(2), tensor(2, dtype=int8), axis=0),
        case(tensor(), tensor(), axis=0),
    ],
)
record(
    ops.flip,
    case(tensor(3, 37), axis=(1,)),
    case(tensor(4, 1, 5), axis=(0, 1, 2)),
    case(tensor(0, 3), axis=(0, 1)),
    case(tensor(), axis=()),
    case(tensor(17, domain=SPECIAL), axis=(0,)),
    expected=np.flip,
    invalid=[case(tensor(3), axis=(1,))],
)
record(
    ops.repeat_slices,
    case(tensor(3, 37), axis=0, repeats=(2,)),
    case(tensor(2, 5, 3), axis=2, repeats=(3,)),
    case(tensor(0, 3), axis=1, repeats=(1,)),
    expected=lambda x, axis, repeats: np.repeat(x, repeats[0], axis),
    dtypes=ALL,  # as for `expand`
    invalid=[case(tensor(3), axis=1, repeats=(2,))],
)
record(
    ops.pad,
    case(tensor(3, 37), scalar(1), paddings=((1, 0), (2, 3))),
    case(tensor(2, 17, 3, 4), tensor(), paddings=((0, 0), (0, 0), (1, 1), (0, 2))),
    case(tensor(0, 2), scalar(-2), paddings=((1, 1), (0, 0))),
    expected=lambda x, value, paddings: np.pad(x, paddings, constant_values=value),
    invalid=[case(tensor(3), scalar(0), paddings=((-1, 0),)), case(tensor(3), scalar(0), paddings=())],
)
