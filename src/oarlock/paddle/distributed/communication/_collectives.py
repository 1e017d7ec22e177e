"""Calls that all ranks of a group make together. Each has finished when it returns, and has no gradient."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.distributed import job, moving
from oarlock.distributed.communicator import exchange
from oarlock.graph import Array
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication.group import Group, _get_global_group
from oarlock.runtime.tensor import state, views
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.placement import device_of


class ReduceOp:
    """How a reduction combines the ranks' elements."""

    SUM, MAX, MIN, PROD, AVG = range(5)


class Task:
    """A message that may still be on its way."""

    def __init__(self, finish: Callable[[], None] | None = None, arrived: Callable[[], bool] = bool) -> None:
        self._finish, self._arrived = finish, arrived

    def wait(self) -> bool:
        """Returns once the result is in its tensor."""
        finish, self._finish = self._finish, None
        if finish is not None:
            finish()
        return True

    synchronize = cpu_wait = wait

    def is_completed(self) -> bool:
        """Whether the result is in its tensor."""
        return (self._finish is None or self._arrived()) and self.wait()


def joined(name: str, group: Group | None) -> Group | None:
    """The group, if this rank is in it."""
    if state.current_trace() is not None:
        raise RuntimeError(f"{name}: ranks can communicate in dynamic mode only")
    group = group or _get_global_group()
    if not group.is_member():
        warnings.warn(
            f"{name}: rank {job.rank()} is not among {group.ranks}, so it does nothing", stacklevel=3
        )
        return None
    return group


def plain(name: str, tensor: Any) -> Tensor:
    if not isinstance(tensor, Tensor) or tensor.is_dist():
        kind = "a sharded one; use reshard" if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"{name}: needs a Tensor, not {kind}")
    return tensor


def array_of(name: str, tensor: Any) -> Array:
    return value_of(plain(name, tensor)).read()


def blank(tensor: Tensor) -> Array:
    return np.empty(tensor._shape, tensor.dtype.numpy)


def _beside(tensor: Tensor, array: Array) -> Tensor:
    return wrap(moving.value_from(array, device_of(tensor)))  # type: ignore[return-value]


def store(name: str, tensor: Tensor, array: Array) -> None:
    if (array.size, array.dtype) != (tensor._type.size, tensor.dtype.numpy):
        raise ValueError(f"{name}: cannot put {array.dtype}{list(array.shape)} into a {tensor._type} tensor")
    views.reset(tensor, _beside(tensor, array.reshape(tensor._shape)), name)


def _fill(name: str, out: Tensor | list[Tensor], arrays: Sequence[Array], like: Tensor) -> None:
    """A tensor gets the arrays one after another. Tensors that a list already has are written in place."""
    if isinstance(out, Tensor):
        return store(name, out, np.concatenate([x.reshape(-1) for x in arrays]))
    if not isinstance(out, list):
        raise TypeError(f"{name}: the results need a list, not {type(out).__name__}")
    if len(out) != len(arrays) or not all(isinstance(x, Tensor) for x in out) or len(set(out)) < len(out):
        out[:] = [_beside(like, array) for array in arrays]
        return
    for tensor, array in zip(out, arrays):
        store(name, tensor, array)


def _fold(name: str, op: int) -> str:
    if op not in range(5):
        raise ValueError(f"{name}: op must be one of ReduceOp's, not {op!r}")
    return ("sum", "max", "min", "prod", "avg")[op]


def _shares(name: str, given: Tensor | Sequence[Tensor] | None, group: Group) -> list[Array]:
    """One array for each rank: those of a list, or equal parts of a tensor's first axis."""
    if isinstance(given, Tensor) and given.ndim and not len(given) % group.nranks:
        return np.split(array_of(name, given), group.nranks)
    if not isinstance(given, list | tuple) or len(given) != group.nranks:
        raise ValueError(f"{name}: needs a tensor for each of the {group.nranks} ranks")
    return [array_of(name, x) for x in given]


def _delivered(name: str, group: Group, sends: dict[int, Array]) -> dict[int, Array]:
    """What the others have for this rank. Each first announces what it will send."""
    group._peers.require_agreement(name)
    announced = group._peers.gathered_objects({rank: (x.shape, x.dtype) for rank, x in sends.items()})
    me = job.rank()
    received = {rank: np.empty(*types[me]) for rank, types in zip(group.ranks, announced) if me in types}
    exchange(sends.items(), received.items())
    return received


def barrier(group: Group | None = None) -> None:
    """Returns once every rank has called it."""
    if group := joined("barrier", group):
        state.synchronize()
        group._peers.require_agreement("barrier")


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Returns once the tensor has been computed."""
    array_of("wait", tensor)


def all_reduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Replaces the tensor, on every rank, with the combination of all ranks'."""
    if group := joined("all_reduce", group):
        array, fold = array_of("all_reduce", tensor), _fold("all_reduce", op)
        group._peers.require_agreement(f"all_reduce ({fold}) of {tensor._type}")
        store("all_reduce", tensor, group._peers.reduced(array, fold))
    return Task()


def reduce(
    tensor: Tensor, dst: int, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """As `all_reduce`, but only the tensor of the job's rank `dst` changes."""
    if group := joined("reduce", group):
        array, fold = array_of("reduce", tensor), _fold("reduce", op)
        group._peers.require_agreement(f"reduce ({fold}) of {tensor._type} to {group._member(dst, 'reduce')}")
        total = group._peers.reduced(array, fold)
        if dst == job.rank():
            store("reduce", tensor, total)
    return Task()


def reduce_scatter(
    tensor: Tensor,
    tensor_list: Tensor | Sequence[Tensor],
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """The nth rank gets the combination of the nth tensors of all ranks' lists."""
    if group := joined(name := "reduce_scatter", group):
        shares, fold = np.stack(_shares(name, tensor_list, group)), _fold(name, op)
        group._peers.require_agreement(f"{name} ({fold}) of {shares.dtype}{list(shares.shape)}")
        store(name, plain(name, tensor), group._peers.reduced(shares, fold)[group.rank])
    return Task()


def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Replaces the tensor with that of the job's rank `src`."""
    if group := joined(name := "broadcast", group):
        array = array_of(name, tensor)
        group._peers.require_agreement(f"{name} of {tensor._type} from {group._member(src, name)}")
        store(name, tensor, group._peers.broadcast(array, src))
    return Task()


def all_gather(
    tensor_list: list[Tensor] | Tensor, tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Fills the list with every rank's tensor."""
    if group := joined(name := "all_gather", group):
        array = array_of(name, tensor)
        group._peers.require_agreement(f"{name} of {tensor._type}")
        everyone = group._peers.gathered(array)
        _fill(name, tensor_list, [everyone[n, ...] for n in range(group.nranks)], tensor)
    return Task()


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Fills the list of the job's rank `dst` with every rank's tensor."""
    if group := joined(name := "gather", group):
        received = _delivered(f"{name} to {dst}", group, {group._member(dst, name): array_of(name, tensor)})
        if received and gather_list is not None:
            _fill(name, gather_list, list(received.values()), tensor)
    return Task()


def scatter(
    tensor: Tensor,
    tensor_list: Tensor | Sequence[Tensor] | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """The nth rank gets the nth tensor in the list of the job's rank `src`."""
    if group := joined(name := "scatter", group):
        shares = _shares(name, tensor_list, group) if group._member(src, name) == job.rank() else []
        received = _delivered(f"{name} from {src}", group, dict(zip(group.ranks, shares)))
        store(name, plain(name, tensor), received[src])
    return Task()


def alltoall(
    out_tensor_list: list[Tensor] | Tensor,
    in_tensor_list: Sequence[Tensor] | Tensor,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """The nth rank gets the nth tensors of all ranks' lists."""
    if group := joined(name := "alltoall", group):
        received = _delivered(name, group, dict(zip(group.ranks, _shares(name, in_tensor_list, group))))
        like = in_tensor_list if isinstance(in_tensor_list, Tensor) else in_tensor_list[0]
        _fill(name, out_tensor_list, list(received.values()), like)
    return Task()


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """`alltoall` on runs of rows, which are equal unless their sizes are given."""
    if group := joined(name := "alltoall_single", group):
        sizes = list(in_split_sizes or ())
        if sizes and (len(sizes) != group.nranks or min(sizes) < 0 or sum(sizes) != len(in_tensor)):
            raise ValueError(
                f"{name}: {sizes} does not share {len(in_tensor)} rows among {group.nranks} ranks"
            )
        cuts = np.cumsum(sizes)[:-1]
        shares = np.split(array_of(name, in_tensor), cuts) if sizes else _shares(name, in_tensor, group)
        received = list(_delivered(name, group, dict(zip(group.ranks, shares))).values())
        if out_split_sizes and list(out_split_sizes) != (rows := [len(x) for x in received]):
            raise ValueError(f"{name}: {rows} rows came, but out_split_sizes is {list(out_split_sizes)}")
        _fill(name, plain(name, out_tensor), received, in_tensor)
    return Task()


def all_gather_object(object_list: list[Any], obj: Any, group: Group | None = None) -> None:
    """Appends every rank's object to the list, or fills one that has a None for each rank."""
    if group := joined(name := "all_gather_object", group):
        group._peers.require_agreement(name)
        blanks = len(object_list) == group.nranks and all(x is None for x in object_list)
        object_list[0 if blanks else len(object_list) :] = group._peers.gathered_objects(obj)


def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Replaces the list's items with those of the job's rank `src`."""
    if group := joined(name := "broadcast_object_list", group):
        group._peers.require_agreement(f"{name} from {group._member(src, name)}")
        object_list[:] = group._peers.broadcast_object(list(object_list), src)


def scatter_object_list(
    out_object_list: list[Any],
    in_object_list: list[Any] | None = None,
    src: int = 0,
    group: Group | None = None,
) -> None:
    """Leaves the nth rank's list with only the nth item in the list of the job's rank `src`."""
    if group := joined(name := "scatter_object_list", group):
        group._peers.require_agreement(f"{name} from {group._member(src, name)}")
        items = group._peers.broadcast_object(in_object_list, src)
        if items is None or len(items) != group.nranks:
            raise ValueError(f"{name}: needs an object for each of the {group.nranks} ranks")
        out_object_list[:] = [items[group.rank]]
