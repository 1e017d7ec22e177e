"""Decides whether a matrix product reads a parameter where it lies, or from a packed copy that is kept."""

from __future__ import annotations

from oarlock.devices.cpu.ir.expressions import Expr
from oarlock.devices.cpu.ir.kernels import FEW_ROWS, Reading, Tile
from oarlock.devices.cpu.lower.tensor_expr import KernelBuilder
from oarlock.graph import Size, sizes

_LARGE_MODEL = 32 << 20  # bytes of a graph's parameters, from which no copy of any is kept
_LARGE_WEIGHT = 128 << 10
_FAR_BYTES = 4 << 20  # more parameters than these do not stay in the cores' own caches


def tile_in_place(
    builder: KernelBuilder, weight: Expr, rows: Size, columns: Size, depth: Size, wide: bool
) -> Tile | None:
    """None if it is to be packed. The tile's size is chosen later, with the tasks.

    The last two axes of `weight` are its depth and its columns. `wide` says that a copy would be widened.
    """
    index, lanes = weight.index, builder.target.lanes
    if weight.op != "load" or not weight.data.stable or weight.dtype.kind != "float" or index.extra:
        return None
    if not (isinstance(columns, int) and isinstance(depth, int) and columns >= lanes and depth > 1):
        return None
    large = columns * depth * weight.dtype.itemsize >= _LARGE_WEIGHT
    once = sizes.example(rows) <= FEW_ROWS and not builder.in_loop  # each element is loaded once in a run
    far = builder.parameter_bytes > _FAR_BYTES
    if wide or (large and once and far) or builder.parameter_bytes >= _LARGE_MODEL:
        for contiguous, reading in (-1, Reading.BY_ROWS), (-2, Reading.BY_COLUMNS):
            if sizes.alike(index.stride(contiguous), 1):
                return Tile(1, 1, streamed=far, reading=reading)
    return None
