"""How the result of a 3x3 convolution is cut into square tiles, and which pixels each of them reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from oarlock.devices.cpu.ir.expressions import Expr, Index, cast, combine, guard, inside
from oarlock.devices.cpu.lower.tensor_expr import TensorExpr
from oarlock.graph import Shape, Size, sizes
from oarlock.graph.dtypes import float32

TAPS = 3


class Tiling(NamedTuple):
    result: Shape
    edge: int  # the results along a tile's edge
    paddings: Sequence[tuple[int, int]]  # of the image; a negative one crops it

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


def fixed(*offsets: int) -> list[Index]:
    return [Index(offset=n) for n in offsets]


def pixel(
    x: TensorExpr, image: Index, channel: Index, at: Sequence[Index], more: Sequence[Expr] = ()
) -> Expr:
    """In float32, and zero outside the image."""
    conditions = [inside(index, size) for index, size in zip(at, x.shape[2:])]
    return cast(guard([*conditions, *more], x.at(image, channel, *at), 0), float32)
