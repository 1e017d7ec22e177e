"""Messages from one rank to another. Ranks are numbered as in the job, whatever the group."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.distributed.flights import Flight
from oarlock.ops import collectives
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication._collectives import plain, store
from oarlock.paddle.distributed.communication._task import Task
from oarlock.paddle.distributed.communication.group import Group, joined
from oarlock.runtime.tensor.placement import device_of


def send(tensor: Tensor, dst: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Sends the tensor's present elements. With `sync_op`, later work may wait for the receiver."""
    if not (group := joined(name := "send", group)):
        return Task()
    flight = Flight(
        collectives.send, [plain(name, tensor)], sync_op, peer=group._other(dst, name), tag=group.id
    )
    return Task(None if sync_op else flight)


def recv(tensor: Tensor, src: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Overwrites the tensor with the next one that `src` sends."""
    if not (group := joined(name := "recv", group)):
        return Task()
    attrs: dict[str, Any] = {"shape": plain(name, tensor)._shape, "dtype": tensor.dtype, "tag": group.id}
    flight = Flight(
        collectives.recv, [], sync_op, device=device_of(tensor), peer=group._other(src, name), **attrs
    )
    if not sync_op:
        return Task(flight, functools.partial(store, name, tensor, flight))
    store(name, tensor, flight)
    return Task()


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
