"""A value that is cut over a mesh, and how operators run on such values.

The tape sees only whole values, so a gradient is one more operator on them. Every decision follows from
types and layouts, which all ranks know, so all record the same collectives in the same order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.devices import Buffer, Device
from oarlock.distributed import collectives, job, linearity, moving, rules, signatures
from oarlock.distributed.linearity import Role
from oarlock.distributed.lookup import own_rows
from oarlock.graph import Composite, DType, Graph, TensorType
from oarlock.ops.autodiff import forward_of
from oarlock.ops.creation import iota
from oarlock.ops.indexing import take_rows
from oarlock.runtime.capture.replay import replay
from oarlock.runtime.execute.calls import CallInfo
from oarlock.runtime.lazy.values import ELSEWHERE, DistributedValue, Lazy, Scalar
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import Edge, TapeNode, TensorBase, edge_of, wrap
from oarlock.runtime.tensor.dispatch import Operand, apply, filled, value_of
from oarlock.runtime.tensor.tracing import Traced
from oarlock.sharding.layouts import Layout, Mesh

Partials = rules.Partials

_NEUTRAL = {"sum": 0, "prod": 1}


def whole_on(mesh: Mesh) -> Layout:
    return Layout(mesh, (None,) * len(mesh.shape))


def _shared_sums(*each: Partials) -> Partials:
    """Along which axes all are still to be summed. A sum cannot be put off past another combination."""
    only_sums = {kind for partials in each for kind in partials} <= {"sum", None}
    return tuple("sum" if only_sums and all(kinds) else None for kinds in zip(*each))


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
        """Without partial values. The result is kept, since a gradient has several readers."""
        return self._reduced(self.layout, (None,) * len(self.partials))

    def _reduced(self, wanted: Layout, kept: Partials) -> Sharded:
        """With only the `kept` partial axes. Where it can, a rank gets no more than its `wanted` share."""
        if self.partials == kept:
            return self
        if self._combined is not None and not any(kept):
            return self._combined
        mesh, splits = self.layout.mesh, [*self.layout.splits]
        piece = None if self.piece is None else wrap(self.piece)
        for by, kind in enumerate(self.partials):
            if kind is None or kept[by]:
                continue
            axis = wanted.splits[by] if wanted.mesh == mesh else None
            if axis is not None and axis not in splits[by:]:
                ways = Layout(mesh, (*splits,)).ways(axis) * mesh.shape[by]
                splits[by] = None if self.type.shape[axis] % ways else axis
            if piece is not None:
                line = mesh.line(job.rank(), by)
                with state.autocast(None):
                    if (axis := splits[by]) is None:
                        piece = collectives.all_reduce(piece, line, kind)
                    else:
                        piece = collectives.reduce_scatter(piece, line, axis, kind)
        layout = Layout(mesh, (*splits,))
        result = Sharded(self.type, self.device, layout, None if piece is None else value_of(piece), kept)
        if layout == self.layout and not any(kept):
            self._combined = result
        return result

    def laid_out(self, layout: Layout, partials: Partials = ()) -> Sharded:
        if layout == self.layout and (self.partials == partials or not any(self.partials + partials)):
            return self.named(layout)
        stays = partials and layout.mesh == self.layout.mesh
        kept = _shared_sums(self.partials, partials) if stays else (None,) * len(self.partials)
        source = self._reduced(layout, kept)
        piece = source.piece
        if layout != source.layout and (piece is not None or not any(kept)):
            # The terms of a sum move among the ranks that hold the same term.
            ends = (
                x.across([*map(bool, kept)], job.rank()) if any(kept) else x for x in (source.layout, layout)
            )
            with state.autocast(None):
                piece = moving.moved(piece, self.type, self.device, *ends)
        for by, kind in enumerate(partials):
            is_new = kind in _NEUTRAL and not (stays and kept[by])
            if piece is not None and is_new and layout.mesh.coordinates(job.rank())[by]:
                piece = value_of(filled(_NEUTRAL[str(kind)], piece.type, wrap(piece)))
        return Sharded(self.type, self.device, layout, piece, partials)

    def named(self, layout: Layout) -> Sharded:
        """With an equal layout, whose mesh may name its axes otherwise."""
        same = layout.mesh.names == self.layout.mesh.names
        return self if same else Sharded(self.type, self.device, layout, self.piece, self.partials)

    def arranged(self, value: Lazy) -> Lazy:
        if isinstance(value, Traced):
            return value
        given = Sharded.taking(value, self.layout.mesh)
        beside = given.layout.mesh == self.layout.mesh
        return given.laid_out(self.layout, _shared_sums(self.partials, given.partials) if beside else ())

    def as_gradient_of(self, value: Lazy) -> Lazy:
        own = Sharded.taking(value, self.layout.mesh)
        if own.layout.mesh == self.layout.mesh:
            replicas = tuple("sum" if axis is None else None for axis in own.layout.splits)
            if any(kept := _shared_sums(self.partials, replicas)):
                return self.laid_out(own.layout, kept)
        return own.arranged(self)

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
        if state.thread.dispatch.autocast is not None:  # which has seen this call already
            with state.autocast(None):
                return self.record(call, operands, parameters)
        mesh = _mesh_for([x for x in operands if isinstance(x, Sharded)])
        operands = _with_one_key(call, operands, mesh)
        splits = tuple(_splits_on(mesh, x) for x in operands)
        kept = _kept_sums(call, operands, mesh)
        cut = rules.cut_of(call, mesh, splits) if any(splits) else rules.uncut(call, mesh)
        if cut is None or (kept and isinstance(call.op, Composite)):
            operands = [x.combined() if isinstance(x, Sharded) and not kept else x for x in operands]
            return _by_its_body(call, operands, parameters, mesh)
        pieces = [
            Sharded.taking(x, mesh).laid_out(layout, kept if _is_term(x, mesh) else ()).piece
            if isinstance(x, Lazy)
            else x
            for x, layout in zip(operands, cut.operands)
        ]
        made: Sequence[Lazy | None] = [None] * len(call.outputs)
        if job.rank() in mesh.ranks:
            own = [piece is getattr(x, "piece", x) for piece, x in zip(pieces, operands)]
            given = _tensors(pieces, parameters & sum(flag << n for n, flag in enumerate(own)))
            if call.op is take_rows and call.attrs["axis"] in cut.operands[0].splits:
                made = [value_of(own_rows(call, cut.operands[0], given))]
            else:
                made = [*map(value_of, apply(call.op, given, cut.attrs))]
        found: list[Lazy] = []
        for type, piece, (layout, partials) in zip(call.outputs, made, cut.results):
            partials = tuple(new or old for new, old in zip(partials, kept)) if kept else partials
            result = Sharded(type, self.device, Layout(mesh, layout.splits), piece, partials)
            # A loss is often read by one rank alone, which must not have to ask the others then.
            found.append(result.combined() if type.size == 1 else result)
        return found


def _mesh_for(operands: Sequence[Sharded]) -> Mesh:
    """The first operand's, but a number goes to the tensors, and what several stages hold goes to one."""
    meshes = [x.layout.mesh for x in operands if x.type.size != 1] or [x.layout.mesh for x in operands]
    return next(x for x in meshes if not any(y is not x and {*y.ranks} < {*x.ranks} for y in meshes))


def _splits_on(mesh: Mesh, operand: Any) -> rules.Splits | None:
    """None for one that is not split."""
    if not isinstance(operand, Sharded):
        return None
    splits = operand.layout.carried_to(mesh).splits
    return None if splits.count(None) == len(splits) else splits


def _is_term(operand: Any, mesh: Mesh) -> bool:
    return isinstance(operand, Sharded) and "sum" in operand.partials and operand.layout.mesh == mesh


def _kept_sums(call: CallInfo, operands: Sequence[Any], mesh: Mesh) -> Partials:
    """The sums that can wait until after the call. Empty if there are none."""
    terms = [x for x in operands if _is_term(x, mesh)]
    if not terms or not any(kept := _shared_sums(*(x.partials for x in terms))):
        return ()
    roles = tuple(
        linearity.role_of_number(x.number)
        if isinstance(x, Scalar)
        else Role.TERM
        if x in terms
        else Role.OTHER
        for x in operands
    )
    return kept if linearity.is_linear(call, roles) else ()


def _with_one_key(call: CallInfo, operands: Sequence[Any], mesh: Mesh) -> Sequence[Any]:
    """Replicas must stay equal, whatever the ranks' seeds."""
    first = signatures.KEYS.get(forward_of(call.op).name)
    if first is None or not isinstance(operands[first], Scalar) or job.rank() not in mesh.ranks:
        return operands
    halves = (filled(half.number, half.type) for half in operands[first : first + 2])
    key = [value_of(collectives.broadcast(half, mesh.ranks, min(mesh.ranks))) for half in halves]
    return [*operands[:first], *key, *operands[first + 2 :]]


def _by_its_body(call: CallInfo, operands: Sequence[Any], parameters: int, mesh: Mesh) -> list[Lazy]:
    """Positions are cut like the largest operand, or all that is computed from them would be whole."""
    assert isinstance(call.op, Composite)
    body = call.op.decomposition(call.inputs, call.attrs)
    given = [x for x in _tensors(operands, parameters) if x is not None]
    like = max((x for x in operands if isinstance(x, Sharded)), key=lambda x: x.type.size)
    counting = [node for node in body.nodes if node.op is iota]
    for node in counting:
        shape, splits = node.attrs["shape"], like.layout.carried_to(mesh).splits
        shift = len(shape) - like.type.ndim
        alike: dict[int | None, int] = {
            n - shift: n for n, size in enumerate(shape) if n >= shift and size == like.type.shape[n - shift]
        }
        whole = Sharded.taking(value_of(apply(iota, [], node.attrs)[0]), mesh)
        given.append(wrap(whole.laid_out(Layout(mesh, tuple(alike.get(axis) for axis in splits)))))
    inputs = [*body.inputs, *(node.outputs[0] for node in counting)]
    rest = Graph(inputs, [node for node in body.nodes if node.op is not iota], body.outputs)
    return [Sharded.taking(value_of(result), mesh) for result in replay(rest, given)]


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
