"""Messages from one rank to another. Ranks are numbered as in the job, whatever the group."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.distributed import job
from oarlock.distributed.communicator import FIRST_FREE_TAG, Transfer
from oarlock.graph import Array
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication._collectives import Task, array_of, blank, joined, plain, store
from oarlock.paddle.distributed.communication.group import Group


def _transfer(name: str, array: Array, peer: int, group: Group, sending: bool) -> Transfer:
    if group._member(peer, name) == job.rank():
        raise ValueError(f"{name}: rank {peer} cannot be its own peer")
    return Transfer(array, peer, FIRST_FREE_TAG + group.id, sending)


def _done(task: Task, sync_op: bool) -> Task:
    if sync_op:
        task.wait()
    return task


def send(tensor: Tensor, dst: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Sends the tensor's present elements. With `sync_op`, it may wait for the receiver."""
    if not (group := joined("send", group)):
        return Task()
    transfer = _transfer("send", array_of("send", tensor).copy(), dst, group, True)
    return _done(Task(transfer.wait, transfer.has_arrived), sync_op)


def recv(tensor: Tensor, src: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Overwrites the tensor with the next one that `src` sends."""
    if not (group := joined("recv", group)):
        return Task()
    transfer = _transfer("recv", array := blank(plain("recv", tensor)), src, group, False)

    def finish() -> None:
        transfer.wait()
        store("recv", tensor, array)

    return _done(Task(finish, transfer.has_arrived), sync_op)


def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task:
    """`send`, which returns at once."""
    return send(tensor, dst, group, sync_op=False)


def irecv(tensor: Tensor, src: int | None = None, group: Group | None = None) -> Task:
    """`recv`, which returns at once. The tensor changes at the task's `wait`."""
    if src is None:
        raise ValueError("irecv: needs the rank that sends")
    return recv(tensor, src, group, sync_op=False)


class P2POp:
    """An `isend` or `irecv` for `batch_isend_irecv`."""

    def __init__(
        self, op: Callable[..., Task], tensor: Tensor, peer: int, group: Group | None = None
    ) -> None:
        if op not in (isend, irecv):
            raise ValueError("P2POp: op must be isend or irecv")
        self.op, self.tensor, self.peer, self.group = op, tensor, peer, group


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Task]:
    """Starts them all, and gives their tasks."""
    return [x.op(x.tensor, x.peer, x.group) for x in p2p_op_list]


def _peer(name: str, rank: int | None, position: int | None, group: Group) -> int:
    if rank is not None and position is not None:
        raise ValueError(f"{name}: give a rank of the job or a position in the group, not both")
    return group.get_global_rank(position) if position is not None else rank or 0


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Group | None = None,
    dst_in_group: int | None = None,
) -> None:
    """Sends Python objects."""
    if group := joined(name := "send_object_list", group):
        data = np.frombuffer(pickle.dumps(list(object_list)), np.uint8)
        for array in np.array(data.size, np.int64), data:
            _transfer(name, array, _peer(name, dst, dst_in_group, group), group, True).wait()


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group | None = None,
    src_in_group: int | None = None,
) -> None:
    """Replaces the list's items with those that `src` sends."""
    if group := joined(name := "recv_object_list", group):
        peer = _peer(name, src, src_in_group, group)
        _transfer(name, size := np.empty((), np.int64), peer, group, False).wait()
        _transfer(name, data := np.empty(int(size), np.uint8), peer, group, False).wait()
        object_list[:] = pickle.loads(data.data)
