"""Python objects among ranks. These calls finish before they return."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

from oarlock.distributed import communicator
from oarlock.paddle.distributed.communication.group import Group, joined


def all_gather_object(object_list: list[Any], obj: Any, group: Group | None = None) -> None:
    """Appends every rank's object to the list, or fills one that has a None for each rank."""
    if group := joined(name := "all_gather_object", group):
        blanks = len(object_list) == group.nranks and all(x is None for x in object_list)
        object_list[0 if blanks else len(object_list) :] = group._peers.gathered_objects(obj, name)


def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Replaces the list's items with those of the job's rank `src`."""
    if group := joined(name := "broadcast_object_list", group):
        object_list[:] = group._peers.broadcast_object(list(object_list), group._member(src, name), name)


def scatter_object_list(
    out_object_list: list[Any],
    in_object_list: list[Any] | None = None,
    src: int = 0,
    group: Group | None = None,
) -> None:
    """Leaves the nth rank's list with only the nth item in the list of the job's rank `src`."""
    if group := joined(name := "scatter_object_list", group):
        items = group._peers.broadcast_object(in_object_list, group._member(src, name), name)
        if items is None or len(items) != group.nranks:
            raise ValueError(f"{name}: needs an object for each of the {group.nranks} ranks")
        out_object_list[:] = [items[group.rank]]


def _peer(name: str, rank: int | None, position: int | None, group: Group) -> int:
    if rank is not None and position is not None:
        raise ValueError(f"{name}: give a rank of the job or a position in the group, not both")
    return group._other(group.get_global_rank(position) if position is not None else rank or 0, name)


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Group | None = None,
    dst_in_group: int | None = None,
) -> None:
    """Sends Python objects."""
    if group := joined(name := "send_object_list", group):
        peer, data = (
            _peer(name, dst, dst_in_group, group),
            np.frombuffer(pickle.dumps(list(object_list)), np.uint8),
        )
        for array in np.array(data.size, np.int64), data:
            communicator.message(array, peer, group.id, sending=True).wait()


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group | None = None,
    src_in_group: int | None = None,
) -> None:
    """Replaces the list's items with those that `src` sends."""
    if group := joined(name := "recv_object_list", group):
        peer = _peer(name, src, src_in_group, group)
        (size,) = communicator.message(np.empty((), np.int64), peer, group.id, sending=False).wait()
        (data,) = communicator.message(np.empty(int(size), np.uint8), peer, group.id, sending=False).wait()
        object_list[:] = pickle.loads(data.data)
