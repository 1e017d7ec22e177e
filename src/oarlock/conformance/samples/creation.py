"""Samples of the operators that make values from nothing."""

import math

from oarlock.conformance.records import TESTED, case, record
from oarlock.graph import dtypes
from oarlock.ops import creation as ops

record(
    ops.constant,
    *(case(value=value, dtype=TESTED) for value in (3, -0.1, math.inf, math.nan)),
    case(value=2**40 + 5, dtype=dtypes.int32),
    case(value=-(2**63), dtype=dtypes.int64),
)
record(
    ops.iota,
    *(case(shape=shape, dtype=TESTED) for shape in [(3, 37), (), (2, 0), (5, 1, 2)]),
    dtypes=[dtypes.int32, dtypes.int64],
    invalid=[case(shape=(3,), dtype=dtypes.float32), case(shape=(-2,), dtype=TESTED)],
)
