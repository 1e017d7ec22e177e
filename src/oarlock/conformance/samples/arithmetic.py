"""Samples of the elementwise composites."""

import numpy as np

from oarlock.conformance.operands import POSITIVE, SPECIAL, TIES, between, scalar, tensor
from oarlock.conformance.records import binary_cases, case, mismatched_pairs, record, unary_cases
from oarlock.ops import arithmetic as ops

for op, formula in (
    (ops.not_equal, np.not_equal),
    (ops.greater_than, np.greater),
    (ops.greater_equal, np.greater_equal),
):
    ties = case(tensor(3, 37, domain=TIES), tensor(3, 37, domain=TIES))
    record(op, *binary_cases(), ties, expected=formula, invalid=mismatched_pairs())
record(ops.square, *unary_cases(), expected=np.square)
record(ops.rsqrt, *unary_cases(POSITIVE), expected=lambda x: x**-0.5)
record(
    ops.clip,
    case(tensor(3, 37), scalar(1), scalar(2)),
    case(tensor(3, 37), tensor(37, domain=between(-2, 0)), tensor(3, 1, domain=between(-1, 2))),
    case(tensor(17, domain=SPECIAL), scalar(1), scalar(2)),
    expected=np.clip,
    invalid=[case(tensor(3), tensor(2), scalar(1))],
)
