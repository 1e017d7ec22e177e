"""Messages along the edges of a graph, and reductions of segments of rows."""

from __future__ import annotations

import operator
from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.paddle._core.arguments import Name, choice, integers, shape_of
from oarlock.paddle._core.call import converted, widened
from oarlock.paddle._core.checks import checked, ids_below
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import ones_like, zeros
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = [
    "segment_max", "segment_mean", "segment_min", "segment_sum", "send_u_recv", "send_ue_recv", "send_uv",
]  # fmt: skip

_MESSAGES = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}


def _arrivals(targets: Tensor, count: Any) -> Any:
    """How many rows go to each target."""
    return zeros([count], dtypes.int32).index_add(targets, 0, ones_like(targets, dtypes.int32))


def _received(title: str, rows: Tensor, targets: Tensor, count: Any, reduce_op: str) -> Any:
    """A target that gets no row is zero."""
    choice(title, "reduce_op", reduce_op, ("sum", "mean", "max", "min"))
    targets = ids_below(title, "targets", targets.flatten(), count)
    wide, column = widened(rows), [-1, *[1] * (rows.ndim - 1)]
    empty = zeros([count, *rows._shape[1:]], wide.dtype)
    if reduce_op in ("max", "min"):
        places = targets.reshape(column).expand(rows._shape)
        best = empty.put_along_axis(places, wide.detach(), 0, f"a{reduce_op}", False, False)
        if not rows.stop_gradient:  # as in `max`, each of several equals gets the whole gradient
            ties = ((wide == best.index_select(targets)) & wide.isfinite()).where(wide, 0)
            best = best.index_add(targets, 0, ties - ties.detach())
        return converted(best, rows.dtype)
    total = empty.index_add(targets, 0, wide)
    if reduce_op == "mean":
        total = total / converted(_arrivals(targets, count).clip(1).reshape(column), total.dtype)
    return converted(total, rows.dtype)


def _sent(title: str, x: Tensor, sources: Tensor) -> Any:
    return x.index_select(ids_below(title, "sources", sources.flatten(), shape_of(title, x)[0]))


def _message(title: str, x: Tensor, y: Tensor, message_op: str) -> Any:
    """Both have a row for each edge, and the rows broadcast."""
    choice(title, "message_op", message_op, list(_MESSAGES))
    rank = max(x.ndim, y.ndim, 2)
    x, y = (z.reshape([z._shape[0], *[1] * (rank - z.ndim), *z._shape[1:]]) for z in (x, y))
    return converted(_MESSAGES[message_op](x, y), x.dtype)


def _count(title: str, x: Tensor, out_size: Any) -> Any:
    (count,) = (0,) if out_size is None else integers(title, "out_size", out_size)
    count = sizes.maximum(count, 0)
    return count + sizes.indicator(count, 0) * x._shape[0]


@follows_inputs
def send_u_recv(
    x: Tensor, src_index: Tensor, dst_index: Tensor, reduce_op: str = "sum", out_size: Any = None,
    name: Name = None,
) -> Any:  # fmt: skip
    """Each edge sends its source's row of `x` to its target, which takes their "sum", "mean", "max" or "min".

    There are `out_size` targets, by default as many as rows. One that gets nothing is zero.
    """
    title = "send_u_recv"
    return _received(title, _sent(title, x, src_index), dst_index, _count(title, x, out_size), reduce_op)


@follows_inputs
def send_ue_recv(
    x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str = "add",
    reduce_op: str = "sum", out_size: Any = None, name: Name = None,
) -> Any:  # fmt: skip
    """`send_u_recv` of the source's row combined with the edge's row of `y`: "add", "sub", "mul" or "div"."""
    title = "send_ue_recv"
    messages = _message(title, _sent(title, x, src_index), y, message_op)
    return _received(title, messages, dst_index, _count(title, x, out_size), reduce_op)


@follows_inputs
def send_uv(
    x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str = "add", name: Name = None
) -> Any:
    """For each edge, its source's row of `x` combined with its target's row of `y`."""
    return _message("send_uv", _sent("send_uv", x, src_index), _sent("send_uv", y, dst_index), message_op)


def _segments(data: Tensor, segment_ids: Tensor, reduce_op: str) -> Any:
    title, ids = f"segment_{reduce_op}", segment_ids.flatten()
    (count,) = integers(title, "the last id", (ids[-1:] + 1).sum())
    ids = checked(ids, ids == ids.cummax(0)[0], 0, f"{title}: segment_ids must be sorted")
    return _received(title, data, ids, count, reduce_op)


@follows_inputs
def segment_sum(data: Tensor, segment_ids: Tensor, name: Name = None) -> Any:
    """Row `i` is the sum of the rows whose id is `i`, or zero if there are none. The ids are sorted."""
    return _segments(data, segment_ids, "sum")


@follows_inputs
def segment_mean(data: Tensor, segment_ids: Tensor, name: Name = None) -> Any:
    """Like `segment_sum`, with the mean."""
    return _segments(data, segment_ids, "mean")


@follows_inputs
def segment_max(data: Tensor, segment_ids: Tensor, name: Name = None) -> Any:
    """Like `segment_sum`, with the greatest of each column."""
    return _segments(data, segment_ids, "max")


@follows_inputs
def segment_min(data: Tensor, segment_ids: Tensor, name: Name = None) -> Any:
    """Like `segment_sum`, with the least of each column."""
    return _segments(data, segment_ids, "min")


__getattr__ = attribute_reader(__name__)
