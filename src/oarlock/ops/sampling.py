"""Reading signals, images and volumes at positions that need not be whole."""

from __future__ import annotations

from oarlock.graph import Value, sizes
from oarlock.graph.dtypes import FLOATS, bool_, int64
from oarlock.ops.creation import constant, iota
from oarlock.ops.define import composite, require, require_shape
from oarlock.ops.elementwise import detach, floor, round_, to, where, widened
from oarlock.ops.indexing import take_rows
from oarlock.ops.movement import along, move_axis, reshape
from oarlock.ops.reduction import sum_


@composite(FLOATS)
def sample_pixels(x: Value, *places: Value, nearest: bool) -> Value:
    """`[N, C, *image]` to `[N, C, *points]`, given each axis's pixel coordinates as `[N, *points]`.

    A point is linear in the pixels around it, or with `nearest` is one of them. Outside, pixels are zero.
    """
    require(0 < len(places) == x.ndim - 2, f"needs coordinates for {x.ndim - 2} axes, not {len(places)}")
    batch, channels, *image = x.shape
    # Each pixel's channels make a row, so that a position is worked out once for all of them.
    rows = reshape(move_axis(widened(x), 1, x.ndim - 1), shape=(batch * sizes.product(image), channels))
    row = along(iota(shape=(batch,), dtype=int64), 0, places[0].ndim)
    inside, weight = constant(value=True, dtype=bool_), constant(value=1, dtype=rows.dtype)
    for axis, (size, given) in enumerate(zip(image, places)):
        require_shape("the coordinates", given, (batch, *places[0].shape[1:]))
        place = to(given, rows.dtype)
        pixel = (round_ if nearest else floor)(detach(place))
        if not nearest:  # the neighbours on either side go along a new first axis
            side = along(iota(shape=(2,), dtype=int64), 0, place.ndim + axis + 1)
            weight = weight * where(side > 0, place - pixel, 1 - (place - pixel))
            pixel = pixel + to(side, pixel.dtype)
        within = (pixel >= 0) & (pixel < size)
        row, inside = row * size + to(where(within, pixel, 0), int64), inside & within
    y = where(reshape(inside, shape=(*inside.shape, 1)), take_rows(rows, row, axis=0), 0)
    if not nearest:
        y = sum_(y * reshape(weight, shape=(*weight.shape, 1)), axis=tuple(range(len(image))), keepdim=False)
    return to(move_axis(y, y.ndim - 1, 1), x.dtype)
