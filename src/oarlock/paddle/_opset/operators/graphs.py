"""Operators that send rows along edges, to segments, or to experts."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.paddle import geometric
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._opset.schema import i32, number, operator
from oarlock.paddle._tensor import Tensor


def _with_arrivals(y: Tensor, targets: Tensor) -> Any:
    return y, lambda: geometric._arrivals(targets.flatten(), y._shape[0])


@operator()
def send_u_recv(x: Tensor, sources: Tensor, targets: Tensor, count: Any, *, reduce_op: str = "SUM") -> Any:
    return _with_arrivals(geometric.send_u_recv(x, sources, targets, reduce_op.lower(), count), targets)


@operator()
def send_ue_recv(
    x: Tensor, y: Tensor, sources: Tensor, targets: Tensor, count: Any, *, message_op: str = "ADD",
    reduce_op: str = "SUM",
) -> Any:  # fmt: skip
    ways = message_op.lower(), reduce_op.lower()
    return _with_arrivals(geometric.send_ue_recv(x, y, sources, targets, *ways, count), targets)


@operator()
def send_uv(x: Tensor, y: Tensor, sources: Tensor, targets: Tensor, *, message_op: str = "ADD") -> Any:
    return geometric.send_uv(x, y, sources, targets, message_op.lower())


@operator()
def segment_pool(x: Tensor, ids: Tensor, *, pooltype: str = "SUM") -> Any:
    choice("segment_pool", "pooltype", pooltype, ("SUM", "MEAN", "MAX", "MIN"))
    y, arrivals = _with_arrivals(getattr(geometric, f"segment_{pooltype.lower()}")(x, ids), ids)
    return y, lambda: arrivals().astype(x.dtype)[:, None]


def _chosen(experts: Tensor, count: Any) -> Any:
    """`[tokens, count]`. A token whose expert is -1 has none."""
    return (experts.reshape([-1, 1]) == paddle.arange(count, dtype=experts.dtype)).astype(experts.dtype)


@operator()
def number_count(experts: Tensor, *, upper_range: i32) -> Any:
    return _chosen(experts, upper_range).sum(0, experts.dtype)


@operator()
def assign_pos(experts: Tensor, ends: Tensor, total: Tensor) -> Any:
    """The tokens in the order of their experts."""
    keys = paddle.where(experts < 0, ends._shape[0], experts).flatten()
    return keys.argsort(stable=True)[: int(number(total))].astype(experts.dtype)


@operator()
def prune_gate_by_capacity(experts: Tensor, capacities: Tensor) -> Any:
    """A token that finds its expert full gets -1."""
    chosen = _chosen(experts, capacities.size)
    fits = (chosen * (chosen.cumsum(0) <= capacities.flatten()).astype(chosen.dtype)).sum(1) > 0
    return paddle.where(fits.reshape(experts._shape), experts, -1)
