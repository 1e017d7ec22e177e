"""Samples of the Fourier transforms."""

from oarlock.conformance.operands import tensor
from oarlock.conformance.records import case, record
from oarlock.ops import fourier as ops

record(
    ops.fft,
    case(tensor(3, 5), axes=(1,), inverse=False),
    case(tensor(4, 2, 3), axes=(0, 2), inverse=True),
    invalid=[case(tensor(3, 0), axes=(1,), inverse=False), case(tensor(3), axes=(1,), inverse=False)],
    slack=3,
)
record(
    ops.rfft, case(tensor(6, 3), axis=0), case(tensor(5), axis=0), invalid=[case(tensor(0), axis=0)], slack=3
)
record(
    ops.irfft,
    case(tensor(4, 3), axis=0, shape=(6, 3)),
    case(tensor(3), axis=0, shape=(5,)),
    invalid=[case(tensor(3), axis=0, shape=(6,))],
    slack=3,
)
