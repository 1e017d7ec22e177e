"""Samples of the circular and hyperbolic composites."""

import numpy as np

from oarlock.conformance.operands import ANY, NONZERO, between, tensor
from oarlock.conformance.records import binary_cases, case, mismatched_pairs, record, unary_cases
from oarlock.graph.dtypes import int32
from oarlock.ops import trigonometry as ops

_INSIDE = between(-0.9, 0.9)

for op, formula, domain in (
    (ops.tan, np.tan, between(-1.3, 1.3)),
    (ops.asin, np.arcsin, _INSIDE),
    (ops.acos, np.arccos, _INSIDE),
    (ops.sinh, np.sinh, ANY),
    (ops.cosh, np.cosh, ANY),
    (ops.asinh, np.arcsinh, ANY),
    (ops.acosh, np.arccosh, between(1.1, 5)),
    (ops.atanh, np.arctanh, _INSIDE),
):
    record(op, *unary_cases(domain), expected=formula, invalid=[case(tensor(3, dtype=int32))])
record(ops.complex_function, case(tensor(3, 37), function="asinh"), case(tensor(2, 0), function="acos"))
record(ops.atan2, *binary_cases(NONZERO, NONZERO), expected=np.arctan2, invalid=mismatched_pairs())
