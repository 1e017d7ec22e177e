"""Register tiles for products that read a parameter where it lies.

No panels fix the tile's width there, and the order of each sum does not depend on it.
"""

from __future__ import annotations

from oarlock.devices.cpu.ir.expressions import Expr
from oarlock.devices.cpu.ir.kernels import FEW_ROWS, Kernel, Reading, Tile, count, product_axes
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.lower.reductions import choose_tile, lanes_of
from oarlock.graph import sizes

_LINE = 64
_JUMP_LINES = 2  # what it costs to go from one run of weights to the next, in cache lines
_STACKED_ROWS = 144  # that share one copy of a panel
_DOTTED_COLUMNS = 4


def streams(kernel: Kernel) -> list[Expr]:
    """The loads that make up the bulk of the second operand. Scales and the like come with them."""
    extents, reads = kernel.extents + kernel.reduced, kernel.reductions[0].args[1].reads
    volumes = [count([extents[n] for n in x.axes]) * x.dtype.itemsize for x in reads]
    return [x for x, volume in zip(reads, volumes) if volume == max(volumes)]


def sized(kernel: Kernel, tile: Tile, target: Target, threads: int) -> Tile:
    (product,) = kernel.reductions
    batch, rows = (sizes.product(kernel.extents[n] for n in axes) for axes in product_axes(kernel))
    typical, columns, lanes = count([rows]), count(kernel.extents[-1:]), lanes_of(target, product.dtype)
    free = target.registers - (3 if target.name == "sse" else 2)
    in_squares = typical > FEW_ROWS and count(kernel.reduced[-1:]) % lanes == 0
    if tile.reading is Reading.BY_COLUMNS and not in_squares:
        width = min(_DOTTED_COLUMNS, lanes)
        strips = -(-typical // (free // width - 1))
        return tile._replace(rows=-(-typical // strips), columns=width)
    if typical > FEW_ROWS:
        height, width, *_ = choose_tile(target, product.dtype, rows, columns)
        width = min(width, columns // lanes * lanes)
        tiles = _STACKED_ROWS // height
        if isinstance(rows, int):
            tiles = -(-rows // (height * -(-rows // (height * tiles))))
        return tile._replace(rows=height, columns=width, gathered=tiles)

    def time(width: int) -> int:
        """Memory sets the pace, so long runs are best, as long as every thread gets its share."""
        lines = -(-width * streams(kernel)[0].dtype.itemsize // _LINE)
        return -(-count([batch]) * -(-columns // width) // threads) * (lines + _JUMP_LINES)

    widest = min(max(free // (typical + (typical > 1)), 1) * lanes, columns)
    return tile._replace(rows=typical, columns=min(range(lanes, widest + 1, lanes), key=time))
