"""Operators that pick or replace elements by index."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.graph import dtypes
from oarlock.paddle._core.arguments import integers
from oarlock.paddle._core.call import converted
from oarlock.paddle._opset.schema import Legacy, dtype, i32, i64, legacy_only, number, operator, plain
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F

plain(2, gather_nd=paddle.gather_nd, index_sample=paddle.index_sample, masked_select=paddle.masked_select)
plain(2, multiplex=paddle.multiplex)
plain(3, scatter_nd_add=paddle.scatter_nd_add)


@operator()
def gather(x: Tensor, index: Tensor, axis: Any) -> Any:
    return paddle.gather(x, index, None if axis is None else integers("gather", "axis", axis)[0])


@operator()
def index_select(x: Tensor, index: Tensor, *, axis: i32 = 0) -> Any:
    return paddle.index_select(x, index, axis)


@operator()
def take_along_axis(x: Tensor, index: Tensor, *, axis: i32) -> Any:
    return paddle.take_along_axis(x, index, axis, broadcast=False)


@operator()
def put_along_axis(
    x: Tensor, index: Tensor, value: Tensor, *, axis: i32, reduce: str = "assign", include_self: bool = True
) -> Any:
    return paddle.put_along_axis(x, index, value, axis, reduce, include_self, broadcast=False)


@operator()
def scatter(x: Tensor, index: Tensor, rows: Tensor, *, overwrite: bool = True) -> Any:
    return paddle.scatter(x, index, rows, overwrite)


@operator()
def index_add(x: Tensor, index: Tensor, rows: Tensor, *, axis: i32 = 0) -> Any:
    return paddle.index_add(x, index, axis, rows)


@operator()
def index_put(x: Tensor, indices: list[Tensor], value: Tensor, *, accumulate: bool = False) -> Any:
    return paddle.index_put(x, indices, value, accumulate)


@operator()
def embedding(ids: Tensor, weight: Tensor, *, padding_idx: i64 = -1, sparse: bool = False) -> Any:
    return F.embedding(ids, weight, None if padding_idx < 0 else padding_idx)


@legacy_only
def embedding_of_column(ids: Tensor, weight: Tensor, *, padding_idx: Legacy = -1) -> Any:
    return embedding(ids.reshape(ids._shape[:-1]), weight, padding_idx=padding_idx)


@operator()
def one_hot(
    x: Tensor, depth: Any, *, dtype: dtype = dtypes.float32, allow_out_of_range: Legacy = False
) -> Any:
    if allow_out_of_range:
        return (x.unsqueeze(-1) == paddle.arange(number(depth), dtype=x.dtype)).astype(dtype)
    return converted(F.one_hot(x, number(depth)), dtype)


@legacy_only
def one_hot_of_column(
    x: Tensor, depth: Any, *, dtype: dtype = dtypes.float32, allow_out_of_range: Legacy = False
) -> Any:
    return one_hot(x.reshape(x._shape[:-1]), depth, dtype=dtype, allow_out_of_range=allow_out_of_range)


@operator()
def shard_index(x: Tensor, *, index_num: i32, nshards: i32, shard_id: i32, ignore_value: i32 = -1) -> Any:
    return paddle.shard_index(x, index_num, nshards, shard_id, ignore_value)


@legacy_only
def embedding_of_bytes(ids: Tensor, weight: Tensor, *, padding_idx: Legacy = -1) -> Any:
    """A row holds its least and greatest numbers, and then bytes that count 256ths between them."""
    ids = ids.reshape(ids._shape[:-1])
    low, high, packed = F.embedding(ids, weight.detach()).split([1, 1, -1], -1)
    rows = packed.contiguous().view("uint8").astype(low.dtype) * ((high - low) / 256) + low
    return paddle.where((ids == padding_idx).unsqueeze(-1), 0, rows)


@legacy_only
def embedding_of_shard(ids: Tensor, weight: Tensor, *, start_index: i64 = 0) -> Any:
    """`weight` is the rows from `start_index` on. Other ids give zeros."""
    own = (ids >= start_index) & (ids < start_index + weight._shape[0])
    return paddle.where(own.unsqueeze(-1), F.embedding(paddle.where(own, ids - start_index, 0), weight), 0)
