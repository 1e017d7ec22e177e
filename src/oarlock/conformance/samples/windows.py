"""Samples of sliding windows and their adjoint."""

import math

from oarlock.conformance.operands import tensor
from oarlock.conformance.records import case, record
from oarlock.ops.windows import Window, counts, overlap_add, windows

# Each window is size, stride, dilation, and the padding before and after.
_SETTINGS = [
    ((2, 5, 19), (Window(3, 1, 1, 1, 1), Window(2, 1, 1, 0, 0))),
    ((2, 17, 8, 7), (Window(3, 2, 2, 2, 1), Window(2, 3, 1, 0, 2))),
    ((41,), (Window(3, 2, 1, 0, 0),)),
    ((3, 3, 4), (Window(2, 1, 1, 0, 1),) * 3),
    ((0, 4), (Window(2, 2, 1, 0, 0),)),
]

record(
    windows,
    *(case(tensor(*image), window=window, fill=1) for image, window in _SETTINGS),
    case(tensor(5), window=(Window(2, 2, 1, 0, 1),), fill=-math.pi),
    invalid=[case(tensor(2), window=(Window(3, 1, 1, 0, 0),), fill=0)],
)
record(
    overlap_add,
    *(
        case(
            tensor(*image[: -len(window)], *map(int, counts(image, window)), *(axis.size for axis in window)),
            window=window,
            shape=image,
        )
        for image, window in _SETTINGS
    ),
    invalid=[case(tensor(3, 3), window=(Window(3, 1, 1, 0, 0),), shape=(4,))],
)
