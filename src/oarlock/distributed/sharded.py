"""A value that is cut over a mesh, and how operators run on such values.

The tape sees only whole values, so a gradient is one more operator on them. Every decision follows from
types and layouts, which all ranks know, so all send and receive in step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.devices import Buffer, Device
from oarlock.distributed import collectives, communicator, job, moving, rules
from oarlock.graph import Composite, DType, TensorType
from oarlock.ops.random import dropout
from oarlock.runtime.capture.replay import replay
from oarlock.runtime.execute.calls import CallInfo
from oarlock.runtime.lazy.values import ELSEWHERE, DistributedValue, Lazy, Scalar
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import Edge, TapeNode, TensorBase, edge_of, wrap
from oarlock.runtime.tensor.dispatch import Operand, apply, value_of
from oarlock.runtime.tensor.tracing import Traced
from oarlock.sharding.layouts import Layout, Mesh

Partials = tuple[str | None, ...]  # for each axis of the mesh, how partial values along it are combined

_NEUTRAL = {"sum": 0, "prod": 1}


def whole_on(mesh: Mesh) -> Layout:
    return Layout(mesh, (None,) * len(mesh.shape))


class Sharded(DistributedValue):
    """`piece` is None on a rank outside the mesh, which only keeps track of types."""

    __slots__ = ("_combined", "layout", "partials", "piece")

    def __init__(
        self, type: TensorType, device: Device, layout: Layout, piece: Lazy | None, partials: Partials = ()
    ) -> None:
        self.type, self.device, self.pending, self.buffer = type, device, ELSEWHERE, None
        self.layout, self.piece, self.partials = layout, piece, partials or (None,) * len(layout.splits)
        self._combined: Sharded | None = None

    @staticmethod
    def taking(value: Lazy, mesh: Mesh) -> Sharded:
        """A plain value counts as equal on all ranks."""
        if isinstance(value, Sharded):
            return value
        return Sharded(value.type, value.device, whole_on(mesh), value if job.rank() in mesh.ranks else None)

    def combined(self) -> Sharded:
        """Without partial values."""
        if any(self.partials) and self._combined is None:
            piece, mesh = self.piece, self.layout.mesh
            for axis, partial in enumerate(self.partials):
                if partial and piece is not None:
                    line = sorted(mesh.line(job.rank(), axis))
                    piece = value_of(collectives.all_reduce(wrap(piece), line, partial))
            self._combined = Sharded(self.type, self.device, self.layout, piece)
        return self._combined or self

    def laid_out(self, layout: Layout, partials: Partials = ()) -> Sharded:
        if layout == self.layout and (self.partials == partials or not any(self.partials + partials)):
            return self.named(layout)
        piece = self.combined().piece
        if layout != self.layout:
            piece = moving.moved(piece, self.type, self.device, self.layout, layout)
        for axis, partial in enumerate(partials):
            if piece is not None and partial in _NEUTRAL and layout.mesh.coordinates(job.rank())[axis]:
                neutral = np.full(piece.type.shape, _NEUTRAL[partial], self.type.dtype.numpy)
                piece = moving.value_from(neutral, self.device)
        return Sharded(self.type, self.device, layout, piece, partials)

    def named(self, layout: Layout) -> Sharded:
        """With an equal layout, whose mesh may name its axes otherwise."""
        same = layout.mesh.names == self.layout.mesh.names
        return self if same else Sharded(self.type, self.device, layout, self.piece, self.partials)

    def arranged(self, value: Lazy) -> Lazy:
        return (
            value
            if isinstance(value, Traced)
            else Sharded.taking(value, self.layout.mesh).laid_out(self.layout)
        )

    def replicated(self) -> Sharded:
        return self.laid_out(whole_on(self.layout.mesh))

    def with_piece(self, change: Callable[[Lazy], Lazy], dtype: DType, device: Device) -> Sharded:
        piece = self.piece and change(self.piece)
        return Sharded(TensorType(dtype, self.type.shape), device, self.layout, piece, self.partials)

    def computed(self) -> Buffer:
        """All the elements. Unless they are replicated, all ranks of the mesh must ask."""
        with state.isolated():
            piece = self.replicated().piece
        if piece is None:
            ranks = list(self.layout.mesh.ranks)
            raise RuntimeError(f"rank {job.rank()} has none of this tensor's elements, which are on {ranks}")
        return piece.computed()

    def record(self, call: CallInfo, operands: Sequence[Any], parameters: int) -> list[Lazy]:
        first = next(x for x in operands if isinstance(x, Sharded))
        mesh, whole = first.layout.mesh, whole_on(first.layout.mesh)
        if call.op is dropout and first.piece is not None:
            operands = _with_one_key(operands, mesh)
        splits = tuple(
            x.layout.splits
            if isinstance(x, Sharded) and x.layout.mesh == mesh and x.layout != whole
            else None
            for x in operands
        )
        if any(splits) and rules.has_rule(call):
            cut = rules.cut_of(call, mesh, splits)
        elif any(splits) and isinstance(call.op, Composite):
            body = call.op.decomposition(call.inputs, call.attrs)
            results = replay(body, [x for x in _tensors(operands, parameters) if x is not None])
            return [Sharded.taking(value_of(result), mesh) for result in results]
        else:
            cut = rules.Cut((whole,) * len(operands), whole, ())
        pieces = [
            Sharded.taking(x, mesh).laid_out(layout).piece if isinstance(x, Lazy) else x
            for x, layout in zip(operands, cut.operands)
        ]
        made: Sequence[Lazy | None] = [None] * len(call.outputs)
        if first.piece is not None:
            attrs = call.attrs
            if cut.result != whole:
                attrs = rules.attrs_for_piece(attrs, cut.result.box(call.outputs[0].shape, job.rank()).shape)  # type: ignore[arg-type]
            kept = [piece is getattr(x, "piece", x) for piece, x in zip(pieces, operands)]
            given = _tensors(pieces, parameters & sum(flag << n for n, flag in enumerate(kept)))
            made = [*map(value_of, apply(call.op, given, attrs))]
        layout = Layout(mesh, cut.result.splits)
        found = [Sharded(type, self.device, layout, x, cut.partials) for type, x in zip(call.outputs, made)]
        # A loss is often read by one rank alone, which must not have to wait for the others then.
        return [x.combined() if x.type.size == 1 else x for x in found]


def _with_one_key(operands: Sequence[Any], mesh: Mesh) -> Sequence[Any]:
    """Replicas must stay equal, whatever the ranks' seeds."""
    key = [x.number if isinstance(x, Scalar) else None for x in operands[1:3]]
    if None in key:
        return operands
    (peers := communicator.among(mesh.ranks)).require_agreement("dropout of a sharded tensor")
    key = peers.broadcast_object(key, min(mesh.ranks))
    return [operands[0], *(Scalar(half, operands[1].type.dtype) for half in key), *operands[3:]]


def _tensors(operands: Sequence[Any], parameters: int) -> list[Operand]:
    held = [wrap(x) if isinstance(x, Lazy) else x for x in operands]
    for position, tensor in enumerate(held):
        if parameters >> position & 1:
            tensor._is_parameter = True
    return held


class _Resharding(TapeNode):
    __slots__ = ("_source", "_target")

    def __init__(self, edge: Edge, type: TensorType, source: Layout, target: Layout) -> None:
        super().__init__([edge], [type])
        self._source, self._target = source, target

    def backward(
        self, given: Sequence[TensorBase | None], wanted: tuple[bool, ...]
    ) -> list[TensorBase | None]:
        return [None if x is None else resharded(x, self._source, mesh=self._target.mesh) for x in given]


def resharded(
    tensor: TensorBase, layout: Layout, partials: Partials = (), mesh: Mesh | None = None
) -> TensorBase:
    """A copy in that layout, which gradients flow back from. A plain tensor counts as whole on `mesh`."""
    if state.current_trace() is not None:
        raise RuntimeError("tensors can be sharded in dynamic mode only")
    value, edge = Sharded.taking(value_of(tensor), mesh or layout.mesh), None
    if tensor._tracked and state.thread.grad_enabled and value.type.dtype.differentiable:
        edge = _Resharding(edge_of(tensor), value.type, value.layout, layout), 0
    return wrap(value.laid_out(layout, partials), edge)
