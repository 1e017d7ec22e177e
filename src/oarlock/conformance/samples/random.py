"""Samples of the random operators. A key fixes the numbers, so devices must agree on them."""

from oarlock.conformance.operands import POSITIVE, UNIT, index, scalar, tensor
from oarlock.conformance.records import TESTED, case, record
from oarlock.graph.dtypes import FLOATS, float32, int32, int64
from oarlock.ops import random as ops

_KEY = scalar(2**31 - 50, int32), scalar(-77, int32)  # the counter wraps
_SHAPES = [(3, 37), (), (2, 0)]

for op in (ops.uniform, ops.gaussian):
    record(
        op,
        *(case(*_KEY, shape=shape, dtype=TESTED) for shape in _SHAPES),
        dtypes=FLOATS,
        invalid=[case(*_KEY, shape=(3,), dtype=int32)],
    )
_STRETCH = scalar(0.25, float32), scalar(-3, float32)
record(
    ops.stretched_draw,
    *(
        case(*_KEY, *_STRETCH, shape=shape, dtype=TESTED, normal=x)
        for shape in _SHAPES
        for x in (False, True)
    ),
    dtypes=FLOATS,
    invalid=[case(*_KEY, *_STRETCH, shape=(3,), dtype=int32, normal=False)],
)
record(
    ops.randint,
    *(case(*_KEY, scalar(10, int64), shape=shape) for shape in _SHAPES),
    case(*_KEY, scalar(2**50 + 1, int64), shape=(3, 37)),
    invalid=[case(*_KEY, scalar(10, int32), shape=(3,))],
)
record(
    ops.dropout,
    *(
        case(tensor(*shape), *_KEY, scalar(0.2, float32), scalar(1.25, float32), shape=shape)
        for shape in _SHAPES
    ),
    case(tensor(2, 19, 3), *_KEY, scalar(0.5, float32), scalar(2, float32), shape=(2, 19, 1)),
    invalid=[case(tensor(3), *_KEY, scalar(0.5, float32), scalar(2, float32), shape=(4,))],
)
for drawn in (ops.poisson, ops.standard_gamma):
    record(drawn, case(tensor(19, domain=POSITIVE), *_KEY), gradient=False)
record(
    ops.binomial,
    case(tensor(19, domain=UNIT), index(19, below=50), *_KEY),
    invalid=[case(tensor(3), tensor(3), *_KEY)],
)
