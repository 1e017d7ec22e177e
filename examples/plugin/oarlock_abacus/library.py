"""Makes kernels of NumPy routines, which play the vendor's library."""

import functools

from oarlock.plugin import Kernels
from oarlock_abacus.driver import Allocation, enqueue

FLOATS = ["float32", "float64"]
INTEGERS = ["int32", "int64"]
NUMBERS = FLOATS + INTEGERS
BITS = ["bool", *INTEGERS]
ALL = ["bool", *NUMBERS]

kernels = Kernels()


def launch(operator, dtypes, routine=None, reuses=()):
    """The kernel finds memory for the results, and queues the routine to fill it.

    `reuses` has, for each result, the operands whose memory it may take.
    """

    def register(routine):
        @kernels.add(operator, dtypes, by_value=True, in_place=bool(reuses))
        def kernel(card, result, *operands, spent=(), **attrs):
            results = []
            for type in result if isinstance(result, list) else [result]:
                wanted = type.shape, type.dtype.name
                free = [operands[n] for n in spent if n in reuses[len(results)]]
                fitting = [x for x in free if (x.cells.shape, x.cells.dtype) == wanted]
                results.append(fitting[0] if fitting else Allocation(card, *wanted))
            enqueue(card, functools.partial(routine, **attrs), operands, results)
            return results if isinstance(result, list) else results[0]

        return routine

    return register(routine) if routine else register
