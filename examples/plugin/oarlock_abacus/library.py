"""Makes kernels of NumPy routines, which play the vendor's library."""

import functools

from oarlock.plugin import Kernels
from oarlock_abacus.driver import Allocation, enqueue

HALVES, WIDE_FLOATS = ["float16", "bfloat16"], ["float32", "float64"]
FLOATS = HALVES + WIDE_FLOATS
INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
NUMBERS = FLOATS + INTEGERS
BITS = ["bool", *INTEGERS]
ALL = ["bool", *NUMBERS]

kernels = Kernels()


def in_float32(routine, *operands, **attrs):
    """As on real cards, halves are only stored: a result is rounded once, when it is written."""
    return routine(
        *[x.astype("float32") if x is not None and x.dtype.name in HALVES else x for x in operands], **attrs
    )


def launch(operator, dtypes, routine=None, reuses=()):
    """The kernel finds memory for the results, and queues the routine to fill it.

    `reuses` has, for each result, the operands whose memory it may take.
    """

    def register(routine):
        @kernels.add(operator, dtypes, by_value=True, in_place=bool(reuses))
        def kernel(card, result, *operands, spent=(), **attrs):
            results = []
            for type in result if isinstance(result, list) else [result]:
                wanted = type.shape, type.dtype.numpy
                free = [operands[n] for n in spent if n in reuses[len(results)]]
                fitting = [x for x in free if (x.cells.shape, x.cells.dtype) == wanted]
                results.append(fitting[0] if fitting else Allocation(card, *wanted))
            enqueue(card, functools.partial(in_float32, routine, **attrs), operands, results)
            return results if isinstance(result, list) else results[0]

        return routine

    return register(routine) if routine else register
