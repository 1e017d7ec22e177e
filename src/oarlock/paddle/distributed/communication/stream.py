"""The same calls, under the signatures that choose a stream. There are no streams, so the choice is moot."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from oarlock.paddle.distributed.communication import _collectives, _messages
from oarlock.paddle.distributed.communication._task import Task

__all__ = [
    "all_gather", "all_reduce", "alltoall", "alltoall_single", "broadcast", "gather", "recv", "reduce",
    "reduce_scatter", "scatter", "send",
]  # fmt: skip


def _with_stream(function: Callable[..., Task], **renamed: str) -> Callable[..., Task]:
    count = len(inspect.signature(function).parameters)

    def call(*args: Any, use_calc_stream: bool = False, **keywords: Any) -> Task:
        return function(*args[:count], **{renamed.get(name, name): x for name, x in keywords.items()})

    call.__name__, call.__doc__ = function.__name__.lstrip("_"), function.__doc__
    return call


def _alltoall_single(
    out_tensor: Any,
    in_tensor: Any,
    out_split_sizes: Any = None,
    in_split_sizes: Any = None,
    group: Any = None,
    sync_op: bool = True,
) -> Task:
    """Here the sizes that are received come first."""
    return _collectives.alltoall_single(
        out_tensor, in_tensor, in_split_sizes, out_split_sizes, group, sync_op
    )


def _reduce(tensor: Any, dst: int = 0, op: int = 0, group: Any = None, sync_op: bool = True) -> Task:
    """Combines the ranks' tensors into that of `dst`."""
    return _collectives.reduce(tensor, dst, op, group, sync_op)


all_gather = _with_stream(_collectives.all_gather, tensor_or_tensor_list="tensor_list")
all_reduce = _with_stream(_collectives.all_reduce)
alltoall = _with_stream(
    _collectives.alltoall,
    out_tensor_or_tensor_list="out_tensor_list",
    in_tensor_or_tensor_list="in_tensor_list",
)
alltoall_single = _with_stream(_alltoall_single)
broadcast = _with_stream(_collectives.broadcast)
gather = _with_stream(_collectives.gather)
recv = _with_stream(_messages.recv)
reduce = _with_stream(_reduce)
reduce_scatter = _with_stream(_collectives.reduce_scatter, tensor_or_tensor_list="tensor_list")
scatter = _with_stream(_collectives.scatter, tensor_or_tensor_list="tensor_list")
send = _with_stream(_messages.send)
