"""Between a sharded tensor and the plain tensor that is this rank's piece of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.distributed import collectives, job
from oarlock.distributed.flights import untaped
from oarlock.distributed.sharded import Partials, Sharded
from oarlock.graph import Shape, TensorType
from oarlock.ops.elementwise import divide
from oarlock.runtime.lazy.values import Cell, Lazy, Scalar
from oarlock.runtime.tensor import state, views
from oarlock.runtime.tensor.base import Edge, TapeNode, TensorBase, edge_of, wrap
from oarlock.runtime.tensor.dispatch import filled, value_of
from oarlock.sharding.layouts import Layout


class _Crossing(TapeNode):
    __slots__ = ("_back",)

    def __init__(self, edge: Edge, type: TensorType, back: Callable[[Lazy], Lazy]) -> None:
        super().__init__([edge], [type])
        self._back = back

    def backward(
        self, given: Sequence[TensorBase | None], wanted: tuple[bool, ...]
    ) -> list[TensorBase | None]:
        return [None if x is None else wrap(self._back(value_of(x))) for x in given]


def _taped(source: TensorBase, value: Lazy, back: Callable[[Lazy], Lazy]) -> TensorBase:
    if source._tracked and state.thread.grad_enabled and value.type.dtype.differentiable:
        return wrap(value, (_Crossing(edge_of(source), value.type, back), 0))
    return wrap(value)


def piece_or_zeros(value: Sharded) -> Lazy:
    """A rank outside the mesh gets zeros, so that it goes on with the same calls as the others."""
    if value.piece is not None:
        return value.piece
    box = value.layout.box(value.type.shape, value.layout.mesh.ranks[0])  # type: ignore[arg-type]
    return value_of(filled(0, TensorType(value.type.dtype, box.shape)))


def _holding(piece: Lazy, type: TensorType, layout: Layout, partials: Partials) -> Sharded:
    if job.rank() not in layout.mesh.ranks:
        return Sharded(type, piece.device, layout, None, partials)
    if piece.type.shape != (shape := layout.box(type.shape, job.rank()).shape):  # type: ignore[arg-type]
        raise ValueError(
            f"this rank's piece of a {type} has shape {list(shape)}, not {list(piece.type.shape)}"
        )
    return Sharded(type, piece.device, layout, piece, partials)


class _PieceCell(Cell):
    """Holds whatever is this rank's piece of a sharded tensor at the moment."""

    __slots__ = ("_owner",)

    def __init__(self, owner: TensorBase) -> None:
        self._owner, self.version = owner, 0

    @property
    def value(self) -> Lazy:  # type: ignore[override]
        return value_of(self._owner).piece  # type: ignore[attr-defined, no-any-return]

    def write(self, value: Lazy) -> None:
        whole: Any = value_of(self._owner)
        with state.grad_mode(False):
            changed = whole.with_piece(lambda _: value, value.type.dtype, value.device)
            views.write(self._owner, wrap(changed), "_local_value")
        self.version += 1


def alias(tensor: TensorBase) -> TensorBase:
    """This rank's piece, with no history. Each sees the other's writes."""
    cell = _PieceCell(tensor)
    local = wrap(cell.value)
    local._cell = cell
    return local


def joined(
    local: TensorBase, layout: Layout, partials: Partials = (), shape: Shape | None = None
) -> TensorBase:
    """The sharded tensor of which every rank gives a piece. Without its `shape`, the pieces are equal."""
    piece, mesh = value_of(local), layout.mesh
    shape = shape or tuple(size * layout.ways(axis) for axis, size in enumerate(piece.type.shape))
    if job.rank() in mesh.ranks:
        # This sends no elements, and has the ranks compare their shapes.
        collectives.all_reduce(filled(0, TensorType(piece.type.dtype, (0, *shape))), mesh.ranks, "max")

    def back(gradient: Lazy) -> Lazy:
        if strange := set(partials) - {None, "sum", "avg"}:
            raise NotImplementedError(f"a {strange.pop()} over ranks has no gradient")
        own = piece_or_zeros(Sharded.taking(gradient, mesh).laid_out(layout))
        count = math.prod(size for size, kind in zip(mesh.shape, partials) if kind == "avg")
        return own if count == 1 else value_of(untaped(divide, wrap(own), Scalar(count, own.type.dtype))[0])

    return _taped(local, _holding(piece, TensorType(piece.type.dtype, shape), layout, partials), back)


def own_piece(tensor: TensorBase, layout: Layout, partials: Partials) -> TensorBase:
    """The pieces' gradients are taken to be pieces in that layout."""
    value = Sharded.taking(value_of(tensor), layout.mesh)
    type = value.type
    return _taped(tensor, piece_or_zeros(value), lambda gradient: _holding(gradient, type, layout, partials))
