"""Samples of reading between pixels."""

import numpy as np

from oarlock.conformance.operands import exactly, tensor
from oarlock.conformance.records import case, record
from oarlock.graph import Array
from oarlock.ops import sampling as ops


def _sampled(x: Array, *places: Array, nearest: bool) -> Array:
    """Every pixel counts by its closeness to the point."""
    y = x[:, None]
    for place in places[::-1]:
        distance = abs((np.rint(place) if nearest else place)[..., None] - np.arange(y.shape[-1]))
        y = np.einsum("np...i,npi->np...", y, np.maximum(1 - distance, 0))
    return y.swapaxes(1, 2)


_DOWN = exactly([[-0.75, 0.25, 1.375], [2.25, 1.75, 9.25]], smooth=True)
_ACROSS = exactly([[1.25, 3.375, 0.625], [-0.25, 2.75, 1.25]], smooth=True)

record(
    ops.sample_pixels,
    case(tensor(2, 5, 3, 4), _DOWN, _ACROSS, nearest=False),
    case(tensor(2, 1, 3), _DOWN, nearest=True),
    expected=_sampled,
    invalid=[case(tensor(2, 1, 3, 4), _DOWN, nearest=False), case(tensor(1, 1, 3), _DOWN, nearest=False)],
)
