"""Samples of the special functions."""

from oarlock.conformance.operands import ANY, NONZERO, POSITIVE, between, tensor
from oarlock.conformance.records import case, mismatched_pairs, record
from oarlock.graph.dtypes import int32
from oarlock.ops import special as ops

for op, domain in (
    (ops.lgamma, POSITIVE),
    (ops.erfinv, between(-0.9, 0.9)),
    (ops.i0, ANY),
    (ops.i1, NONZERO),
    (ops.i0e, NONZERO),
    (ops.i1e, NONZERO),
):
    record(op, case(tensor(19, domain=domain)), invalid=[case(tensor(3, dtype=int32))])
record(
    ops.polygamma,
    case(tensor(19, domain=POSITIVE), n=0),
    case(tensor(19, domain=POSITIVE), n=2),
    invalid=[case(tensor(3), n=-1)],
)
record(
    ops.incomplete_gamma,
    *(case(tensor(19, domain=POSITIVE), tensor(domain=POSITIVE), upper=upper) for upper in (True, False)),
    invalid=mismatched_pairs(upper=True),
)
record(ops.copysign, case(tensor(19, domain=NONZERO), tensor(19, domain=NONZERO)), invalid=mismatched_pairs())
record(ops.nextafter, case(tensor(19), tensor(19)), invalid=mismatched_pairs())
