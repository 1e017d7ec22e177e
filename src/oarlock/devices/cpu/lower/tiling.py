"""How the result of a convolution is cut into square tiles, and which pixels each of them reads."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from oarlock.devices.cpu.ir.expressions import Expr, Index, cast, combine, guard, inside
from oarlock.devices.cpu.lower.tensor_expr import TensorExpr
from oarlock.graph import Shape, Size, sizes
from oarlock.graph.dtypes import float32

TAPS = 3  # along the edge of a block of a filter


class Tiling(NamedTuple):
    result: Shape
    edge: int  # the results along a tile's edge
    paddings: Sequence[tuple[int, int]]  # of the image; a negative one crops it
    size: int = TAPS  # of the square filter; a larger one needs an `edge` of `TAPS`

    @property
    def blocks(self) -> int:
        """Along the filter's edge. Each meets the pixels of the tile after that of the block before."""
        return -(-self.size // TAPS)

    @property
    def read_tiles(self) -> list[Size]:
        """The tiles of the image that some block meets."""
        images, *tiles = self.tiles
        return [images, *(count + self.blocks - 1 for count in tiles)]

    @property
    def tiles(self) -> list[Size]:
        """The images, and each one's rows and columns of tiles."""
        return [self.result[0], *(sizes.ceil_div(size, self.edge) for size in self.result[2:])]

    @property
    def side(self) -> int:
        """The pixels along the edge of what a tile reads."""
        return self.edge + TAPS - 1

    def place(self, tile: Sequence[Index], within: Sequence[Index]) -> list[Index]:
        """A row and a column of the result."""
        return [combine([(index, self.edge), (offset, 1)]) for index, offset in zip(tile, within)]

    def cell(self, place: Sequence[Index], tap: Sequence[Index]) -> list[Index]:
        """The row and the column of the image that a tap meets for that result."""
        return [combine([(p, 1), (t, 1)], -before) for p, t, (before, _) in zip(place, tap, self.paddings)]


def square(size: int) -> list[list[Index]]:
    """The taps of a filter, row by row."""
    return [fixed(*tap) for tap in itertools.product(range(size), repeat=2)]


def fixed(*offsets: int) -> list[Index]:
    return [Index(offset=n) for n in offsets]


def pixel(
    x: TensorExpr, image: Index, channel: Index, at: Sequence[Index], more: Sequence[Expr] = ()
) -> Expr:
    """In float32, and zero outside the image."""
    conditions = [inside(index, size) for index, size in zip(at, x.shape[2:])]
    return cast(guard([*conditions, *more], x.at(image, channel, *at), 0), float32)
