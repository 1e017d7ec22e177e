"""Calls that all ranks of a group make together, and that write their results into tensors.

They are recorded like any other call. As in Paddle, the tape does not see the write: a gradient passes
through a tensor that was overwritten, and a new tensor has none.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.distributed import job
from oarlock.distributed.collectives import run_of
from oarlock.distributed.flights import Flight, Tensors, reshaped, untaped
from oarlock.graph import Shape, TensorType, sizes
from oarlock.ops import collectives, movement
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication._task import Task
from oarlock.paddle.distributed.communication.group import Group, joined
from oarlock.runtime.tensor import state, views
from oarlock.runtime.tensor.base import TensorBase
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.placement import device_of

Pick = Callable[[Tensors], TensorBase]  # a tensor, from a collective's results

_first: Pick = operator.itemgetter(0)


class ReduceOp:
    """How a reduction combines the ranks' elements."""

    SUM, MAX, MIN, PROD, AVG = range(5)


def plain(name: str, tensor: Any) -> Tensor:
    if not isinstance(tensor, Tensor) or tensor.is_dist():
        kind = "a sharded one; use reshard" if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"{name}: needs a Tensor, not {kind}")
    return tensor


def _kind(name: str, op: int) -> str:
    if op not in range(5):
        raise ValueError(f"{name}: op must be one of ReduceOp's, not {op!r}")
    return ("sum", "max", "min", "prod", "avg")[op]


def _task(flight: Flight, sync_op: bool) -> Task:
    return Task(None if sync_op else flight)


def _require_room(name: str, tensor: Any, type: TensorType) -> None:
    if plain(name, tensor).dtype is not type.dtype or not sizes.maybe_equal(tensor._type.size, type.size):
        raise ValueError(f"{name}: cannot put {type} into a {tensor._type} tensor")


def store(name: str, tensor: Tensor, flight: Flight, pick: Pick = _first) -> None:
    shape = tensor._shape
    views.reset(tensor, flight.later(shape, lambda results: reshaped(pick(results), shape)), name)


def _flat(tensors: Sequence[TensorBase]) -> TensorBase:
    return untaped(movement.concat, *(reshaped(x, (value_of(x).type.size,)) for x in tensors), axis=0)[0]


def _is_filled(out: Any, count: int) -> bool:
    """Whether the list has tensors of its own for the results, which are then written in place."""
    has_all = isinstance(out, list) and len(out) == count and all(isinstance(x, Tensor) for x in out)
    return has_all and len(set(out)) == count


def _require_rooms(name: str, out: Any, types: Sequence[TensorType]) -> None:
    if isinstance(out, Tensor):
        _require_room(name, out, TensorType(types[0].dtype, (sum(x.size for x in types),)))
    elif not isinstance(out, list):
        raise TypeError(f"{name}: the results need a list, not {type(out).__name__}")
    elif _is_filled(out, len(types)):
        for tensor, given in zip(out, types):
            _require_room(name, tensor, given)


def _fill(name: str, out: list[Any], flight: Flight, shapes: Sequence[Shape], picks: Sequence[Pick]) -> None:
    if _is_filled(out, len(shapes)):
        for tensor, pick in zip(out, picks):
            store(name, tensor, flight, pick)
    else:
        out[:] = map(flight.later, shapes, picks)


def _runs(name: str, tensor: Tensor, rows: Sequence[int] | None, group: Group) -> list[Shape]:
    """The shapes of one run of rows for each rank. They are equal unless their lengths are given."""
    length, *rest = plain(name, tensor)._shape or [None]
    if length is None or not (rows or sizes.maybe_equal(length % group.nranks, 0)):
        raise ValueError(f"{name}: needs a tensor for each of the {group.nranks} ranks")
    if rows and (len(rows) != group.nranks or min(rows) < 0 or not sizes.maybe_equal(sum(rows), length)):
        raise ValueError(f"{name}: {list(rows)} does not share {length} rows among {group.nranks} ranks")
    return [(n, *rest) for n in (map(int, rows) if rows else [length // group.nranks] * group.nranks)]


def _shares(name: str, given: Any, group: Group, rows: Sequence[int] | None = None) -> Tensors:
    """One tensor for each rank: those of a list, or runs of a tensor's rows."""
    if isinstance(given, Tensor):
        lengths = [shape[0] for shape in _runs(name, given, rows, group)]
        starts = itertools.accumulate(lengths, initial=0)
        return [run_of(given, 0, start, length) for start, length in zip(starts, lengths)]
    if not isinstance(given, list | tuple) or len(given) != group.nranks:
        raise ValueError(f"{name}: needs a tensor for each of the {group.nranks} ranks")
    return [plain(name, x) for x in given]


def _exchange(
    name: str, group: Group, sync_op: bool, like: TensorBase, sent: dict[int, Any], out: Any,
    shapes: dict[int, Shape],
) -> Task:  # fmt: skip
    """Sends tensors to those ranks, and puts what comes from the ranks of `shapes` into `out`."""
    dtype = value_of(like).type.dtype
    if _is_filled(out, len(shapes)):
        shapes = {rank: x._shape for rank, x in zip(shapes, out)}
    if shapes:
        _require_rooms(name, out, [TensorType(dtype, shape) for shape in shapes.values()])
    route: dict[str, Any] = {"targets": (*sent,), "sources": (*shapes,), "shapes": (*shapes.values(),)}
    flight = Flight(
        collectives.all_to_all, [*sent.values()], sync_op, device=device_of(like), label=name,
        ranks=group._ranks, dtype=dtype, **route,
    )  # fmt: skip
    if shapes and isinstance(out, Tensor):
        store(name, out, flight, _flat)
    elif shapes:
        _fill(name, out, flight, [*shapes.values()], [*map(operator.itemgetter, range(len(shapes)))])
    return _task(flight, sync_op)


def barrier(group: Group | None = None) -> None:
    """Returns once every rank has called it."""
    if group := joined("barrier", group):
        if state.current_trace() is not None:
            Flight(collectives.all_to_all, [], label="barrier", ranks=group._ranks, **collectives.NOTHING)
            return
        state.synchronize()
        group._peers.require_agreement("barrier")


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Returns once the tensor has been computed."""
    if state.current_trace() is None:
        value_of(plain("wait", tensor)).computed()


def all_reduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Replaces the tensor, on every rank, with the combination of all ranks'."""
    if not (group := joined(name := "all_reduce", group)):
        return Task()
    flight = Flight(
        collectives.all_reduce, [plain(name, tensor)], sync_op, ranks=group._ranks, kind=_kind(name, op)
    )
    store(name, tensor, flight)
    return _task(flight, sync_op)


def reduce(
    tensor: Tensor, dst: int, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """As `all_reduce`, but only the tensor of the job's rank `dst` changes."""
    if not (group := joined(name := "reduce", group)):
        return Task()
    label, kind = f"a reduce to {group._member(dst, name)}", _kind(name, op)
    flight = Flight(
        collectives.all_reduce, [plain(name, tensor)], sync_op, label, ranks=group._ranks, kind=kind
    )
    if dst == job.rank():
        store(name, tensor, flight)
    return _task(flight, sync_op)


def reduce_scatter(
    tensor: Tensor,
    tensor_list: Tensor | Sequence[Tensor],
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """The nth rank gets the combination of the nth tensors of all ranks' lists."""
    if not (group := joined(name := "reduce_scatter", group)):
        return Task()
    for share in (shares := _shares(name, tensor_list, group)):
        _require_room(name, tensor, value_of(share).type)
    rows = reshaped(
        tensor_list if isinstance(tensor_list, Tensor) else _flat(shares), (group.nranks, *tensor._shape)
    )
    flight = Flight(collectives.reduce_scatter, [rows], sync_op, ranks=group._ranks, kind=_kind(name, op))
    store(name, tensor, flight)
    return _task(flight, sync_op)


def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Replaces the tensor with that of the job's rank `src`."""
    if not (group := joined(name := "broadcast", group)):
        return Task()
    root = group._member(src, name)
    flight = Flight(collectives.broadcast, [plain(name, tensor)], sync_op, ranks=group._ranks, root=root)
    store(name, tensor, flight)
    return _task(flight, sync_op)


def all_gather(
    tensor_list: list[Tensor] | Tensor, tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Fills the list with every rank's tensor."""
    if not (group := joined(name := "all_gather", group)):
        return Task()
    _require_rooms(name, tensor_list, [plain(name, tensor)._type] * group.nranks)
    flight, shape = Flight(collectives.all_gather, [tensor], sync_op, ranks=group._ranks), tensor._shape

    def row(n: int) -> Pick:
        return lambda results: reshaped(run_of(results[0], 0, n, 1), shape)

    if isinstance(tensor_list, Tensor):
        store(name, tensor_list, flight)
    else:
        _fill(name, tensor_list, flight, [shape] * group.nranks, [*map(row, range(group.nranks))])
    return _task(flight, sync_op)


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Fills the list of the job's rank `dst` with every rank's tensor."""
    if not (group := joined(name := "gather", group)):
        return Task()
    sent = {group._member(dst, name): plain(name, tensor)}
    shapes = dict.fromkeys(group.ranks if dst == job.rank() else (), tensor._shape)
    return _exchange(name, group, sync_op, tensor, sent, [] if gather_list is None else gather_list, shapes)


def scatter(
    tensor: Tensor,
    tensor_list: Tensor | Sequence[Tensor] | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """The nth rank gets the nth tensor in the list of the job's rank `src`."""
    if not (group := joined(name := "scatter", group)):
        return Task()
    shares = _shares(name, tensor_list, group) if group._member(src, name) == job.rank() else []
    shapes = {src: plain(name, tensor)._shape}
    return _exchange(name, group, sync_op, tensor, dict(zip(group.ranks, shares)), [tensor], shapes)


def alltoall(
    out_tensor_list: list[Tensor] | Tensor,
    in_tensor_list: Sequence[Tensor] | Tensor,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """The nth rank gets the nth tensors of all ranks' lists. An empty list awaits the shapes it sends."""
    if not (group := joined(name := "alltoall", group)):
        return Task()
    sent = dict(zip(group.ranks, _shares(name, in_tensor_list, group)))
    shapes = {rank: value_of(x).type.shape for rank, x in sent.items()}
    return _exchange(name, group, sync_op, sent[job.rank()], sent, out_tensor_list, shapes)


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """`alltoall` on runs of rows, which are equal unless their sizes are given."""
    if not (group := joined(name := "alltoall_single", group)):
        return Task()
    sent = dict(zip(group.ranks, _shares(name, plain(name, in_tensor), group, in_split_sizes)))
    shapes = dict(zip(group.ranks, _runs(name, out_tensor, out_split_sizes, group)))
    return _exchange(name, group, sync_op, in_tensor, sent, out_tensor, shapes)
