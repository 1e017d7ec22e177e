"""Samples of the elementwise primitives."""

from oarlock.conformance.operands import (
    ANY,
    NONZERO,
    POSITIVE,
    SPECIAL,
    TIES,
    between,
    mask,
    scalar,
    tensor,
)
from oarlock.conformance.records import binary_cases, case, mismatched_pairs, record, unary_cases
from oarlock.graph import dtypes
from oarlock.ops import elementwise as ops

for op in (ops.neg, ops.bitwise_not):
    record(op, *unary_cases())
for op in (ops.exp, ops.expm1, ops.tanh, ops.erf, ops.sin, ops.cos, ops.atan):
    record(op, *unary_cases(), invalid=[case(tensor(3, dtype=dtypes.int32))])
for op in (ops.sqrt, ops.log, ops.log1p):
    record(op, *unary_cases(POSITIVE), invalid=[case(tensor(3, dtype=dtypes.int32))])
for op in (ops.abs_, ops.sign, ops.floor, ops.ceil, ops.round_, ops.trunc):
    record(op, *unary_cases(), case(tensor(3, 37, domain=TIES)))
for op in (ops.conj, ops.imag):
    record(op, *unary_cases(), invalid=[case(tensor(3, dtype=dtypes.float32))])
record(ops.complex_, *binary_cases(), invalid=mismatched_pairs())
record(ops.detach, *unary_cases(), gradient=False)

record(ops.add, *binary_cases(), case(tensor(70_001), tensor(70_001)), invalid=mismatched_pairs())
for op in (ops.subtract, ops.multiply, ops.bitwise_and, ops.bitwise_or, ops.bitwise_xor):
    record(op, *binary_cases(), invalid=mismatched_pairs())
for op in (ops.divide, ops.floor_divide, ops.remainder):
    record(op, *binary_cases(between(-9, 9), NONZERO), invalid=mismatched_pairs())
record(
    ops.pow_,
    *binary_cases(POSITIVE, ANY),
    case(tensor(3, 37), scalar(3)),
    invalid=mismatched_pairs(),
)
for op in (ops.maximum, ops.minimum, ops.equal, ops.less_than, ops.less_equal):
    ties = case(tensor(3, 37, domain=TIES), tensor(3, 37, domain=TIES))
    record(op, *binary_cases(), ties, invalid=mismatched_pairs())
for op in (ops.bitwise_left_shift, ops.bitwise_right_shift, ops.logical_right_shift):
    record(op, *binary_cases(between(-999, 999), between(0, 7)), invalid=mismatched_pairs())

record(
    ops.where,
    case(mask(3, 37), tensor(3, 37), tensor(3, 37)),
    case(mask(2, 1, 1), tensor(19), tensor(3, 1)),
    case(mask(), tensor(), scalar(1)),
    case(mask(0, 3), tensor(3), tensor()),
    case(mask(17), tensor(17, domain=SPECIAL), tensor(17, domain=SPECIAL)),
    dtypes=dtypes.ALL,
    invalid=[case(tensor(3), tensor(3), tensor(3)), case(mask(2), tensor(3), tensor(3))],
)
record(
    ops.cast,
    *unary_cases(special=False, dtype=dtypes.float64),
    *(case(tensor(3, 37, domain=between(-300, 300)), dtype=dtype) for dtype in (*dtypes.HALVES, dtypes.int8)),
    *(case(tensor(17, domain=SPECIAL), dtype=dtype) for dtype in dtypes.STORED),
)
