"""Collectives on plain tensors, with gradients. They are recorded like any other call, in every mode.

The gradient of each is another. Unless it is `sync`, a result travels until it is first used.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from oarlock.distributed import job
from oarlock.distributed.flights import Flight, Tensors, reshaped, untaped
from oarlock.graph import Shape, Size, TensorType, dtypes, sizes
from oarlock.ops import collectives, elementwise, movement
from oarlock.ops.define import replaced
from oarlock.runtime.lazy.values import Scalar
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import Edge, TapeNode, TensorBase, edge_of, wrap
from oarlock.runtime.tensor.dispatch import apply, copy_of, value_of

Ranks = Sequence[int]
Change = Callable[[TensorBase], TensorBase]


class _Collective(TapeNode):
    __slots__ = ("_dual",)

    def __init__(self, edge: Edge, type: TensorType, dual: Change) -> None:
        super().__init__([edge], [type])
        self._dual = dual

    def backward(
        self, given: Sequence[TensorBase | None], wanted: tuple[bool, ...]
    ) -> list[TensorBase | None]:
        return [None if x is None else self._dual(x) for x in given]


def _taped(x: TensorBase, result: TensorBase, dual: Change) -> TensorBase:
    value = value_of(result)
    if not (x._tracked and state.thread.grad_enabled and value.type.dtype.differentiable):
        return result
    if (trace := state.current_trace()) is not None and trace.parent is not None:
        raise NotImplementedError("a collective inside a program's branch or loop has no gradient")
    return wrap(value, (_Collective(edge_of(x), value.type, dual), 0))


def _shape(x: TensorBase) -> Shape:
    return value_of(x).type.shape


def _axis(x: TensorBase, axis: int) -> int:
    return range(len(_shape(x)))[axis]


def _share(x: TensorBase, axis: int, count: int) -> Size:
    length = _shape(x)[axis]
    if not sizes.maybe_equal(length % count, 0):
        raise ValueError(f"axis {axis} of {value_of(x).type} cannot be shared equally among {count} ranks")
    return length // count


def run_of(x: TensorBase, axis: int, start: Size, length: Size) -> TensorBase:
    """That stretch of one axis."""
    attrs = {"axes": (axis,), "shape": replaced(_shape(x), axis, length), "steps": (1,)}
    return untaped(movement.strided_slice, x, Scalar(start, dtypes.int64), **attrs)[0]


def as_rows(x: TensorBase, axis: int, count: int) -> TensorBase:
    """Equal shares of that axis, along a new first one."""
    x = reshaped(x, replaced(_shape(x), axis, count, _share(x, axis, count)))
    others = (n for n in range(len(_shape(x))) if n != axis)
    return untaped(movement.transpose, x, perm=(axis, *others))[0] if axis else x


def from_rows(rows: TensorBase, axis: int) -> TensorBase:
    """Undoes `as_rows`."""
    count, *shape = _shape(rows)
    if axis:
        perm = (*range(1, axis + 1), 0, *range(axis + 1, len(shape) + 1))
        rows = untaped(movement.transpose, rows, perm=perm)[0]
    return reshaped(rows, replaced((*shape,), axis, count * shape[axis]))


def _first(results: Tensors) -> TensorBase:
    return results[0]


def _linear(kind: str, dual: Change) -> Change:
    def refuse(gradient: TensorBase) -> TensorBase:
        raise NotImplementedError(f"a {kind} over ranks has no gradient")

    return dual if kind in ("sum", "avg") else refuse


def _scaled(x: TensorBase, factor: float) -> TensorBase:
    return apply(elementwise.multiply, [x, Scalar(factor, value_of(x).type.dtype)], {})[0]


def all_reduce(x: TensorBase, ranks: Ranks, kind: str = "sum", sync: bool = True) -> TensorBase:
    """`kind` is sum, avg, prod, max or min."""
    if len(ranks) == 1:
        return x
    flight = Flight(collectives.all_reduce, [x], sync, ranks=(*ranks,), kind=kind)
    dual = functools.partial(all_reduce, ranks=ranks, kind=kind)
    return _taped(x, flight.later(_shape(x), _first), _linear(kind, dual))


def all_gather(x: TensorBase, ranks: Ranks, axis: int = 0, sync: bool = True) -> TensorBase:
    """All ranks' tensors, joined along the axis."""
    if len(ranks) == 1:
        return x
    axis, flight = _axis(x, axis), Flight(collectives.all_gather, [x], sync, ranks=(*ranks,))
    shape = replaced(_shape(x), axis, len(ranks) * _shape(x)[axis])
    whole = flight.later(shape, lambda results: from_rows(results[0], axis))
    return _taped(x, whole, lambda g: reduce_scatter(g, ranks, axis))


def reduce_scatter(
    x: TensorBase, ranks: Ranks, axis: int = 0, kind: str = "sum", sync: bool = True
) -> TensorBase:
    """This rank's share, along the axis, of what `all_reduce` would give."""
    if len(ranks) == 1:
        return x
    rows = as_rows(x, axis := _axis(x, axis), len(ranks))
    flight = Flight(collectives.reduce_scatter, [rows], sync, ranks=(*ranks,), kind=kind)

    def dual(gradient: TensorBase) -> TensorBase:
        return all_gather(_scaled(gradient, 1 / len(ranks)) if kind == "avg" else gradient, ranks, axis)

    return _taped(x, flight.later(_shape(rows)[1:], _first), _linear(kind, dual))


def all_to_all(
    x: TensorBase, ranks: Ranks, split_axis: int, concat_axis: int, sync: bool = True
) -> TensorBase:
    """The nth share of one axis goes to the nth rank, which joins what it gets along the other."""
    if (count := len(ranks)) == 1:
        return x
    split, joined, everyone = _axis(x, split_axis), _axis(x, concat_axis), (*ranks,)
    share = _share(x, split, count)
    parts = [run_of(x, split, n * share, share) for n in range(count)]
    shape, dtype = _shape(parts[0]), value_of(x).type.dtype
    route = {"ranks": everyone, "targets": everyone, "sources": everyone}
    flight = Flight(collectives.all_to_all, parts, sync, **route, shapes=(shape,) * count, dtype=dtype)  # type: ignore[arg-type]
    result = flight.later(
        replaced(shape, joined, count * shape[joined]),
        lambda results: untaped(movement.concat, *results, axis=joined)[0],
    )
    return _taped(x, result, lambda g: all_to_all(g, ranks, joined, split))


def broadcast(x: TensorBase, ranks: Ranks, root: int, sync: bool = True) -> TensorBase:
    """The tensor of the rank `root`, which gets the sum of the gradients."""
    if len(ranks) == 1:
        return x
    flight = Flight(collectives.broadcast, [x], sync, ranks=(*ranks,), root=root)
    return _taped(
        x, flight.later(_shape(x), _first), lambda g: _scaled(all_reduce(g, ranks), job.rank() == root)
    )


# A replica is a tensor that every rank holds and differentiates alike. So its gradient is whole on each rank,
# where that of any other tensor is only this rank's part of a sum.


def sum_to_replicas(x: TensorBase, ranks: Ranks) -> TensorBase:
    if len(ranks) == 1:
        return x
    return _taped(x, all_reduce(copy_of(x), ranks), lambda g: from_replicas(g, ranks))


def from_replicas(x: TensorBase, ranks: Ranks) -> TensorBase:
    """A replica, for each rank to do work of its own with."""
    return x if len(ranks) == 1 else _taped(x, copy_of(x), lambda g: sum_to_replicas(g, ranks))


def gather_to_replicas(x: TensorBase, ranks: Ranks, axis: int) -> TensorBase:
    if len(ranks) == 1:
        return x
    return _taped(x, all_gather(copy_of(x), ranks, axis), lambda g: share_of_replicas(g, ranks, axis))


def share_of_replicas(x: TensorBase, ranks: Ranks, axis: int) -> TensorBase:
    if len(ranks) == 1:
        return x
    share = _share(x, axis := _axis(x, axis), len(ranks))
    own = run_of(x, axis, ranks.index(job.rank()) * share, share)
    return _taped(x, own, lambda g: gather_to_replicas(g, ranks, axis))
