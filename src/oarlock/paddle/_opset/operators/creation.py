"""Operators that make tensors, lists and sizes, and the one that prints."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock import paddle
from oarlock.graph import dtypes
from oarlock.paddle._core.publish import overwrite
from oarlock.paddle._opset.ragged import counts_of
from oarlock.paddle._opset.schema import (
    ANYWHERE,
    Legacy,
    dtype,
    f64,
    f64s,
    i32,
    i32s,
    i64s,
    intarray,
    legacy_only,
    number,
    operator,
    place,
    plain,
)
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._printing import Print
from oarlock.paddle.tensor.creation import known_tensor

plain(1, shape64=paddle.shape, numel=paddle.numel, is_empty=paddle.is_empty)


def _filled(shape: Any, value: Any, dtype: dtype) -> Tensor:
    if isinstance(value, str):
        value = int(value) if value.lstrip("-").isdigit() else float(value)
    if isinstance(value := number(value), Tensor):
        return paddle.full(shape, value, dtype)  # type: ignore[no-any-return]
    if dtype.kind == "int":
        value = int(min(max(value, dtype.bounds[0]), dtype.bounds[1]))
    result: Tensor = paddle.full(shape, value, dtype)
    vars(result)["_number"] = value
    return result


@operator()
def full(*, shape: intarray, value: f64, dtype: dtype, place: place = ANYWHERE) -> Any:
    return _filled(shape, value, dtype)


@operator()
def full_with_tensor(value: Tensor, shape: Any, *, dtype: dtype) -> Any:
    return _filled(shape, value, dtype)


@legacy_only
def fill_constant(shape: Any, value: Any, *, dtype: dtype = dtypes.float32) -> Any:
    return _filled(shape, value or 0, dtype)


@operator("empty_like", "fill")  # fmt: skip
def full_like(x: Tensor, value: Any = 0, *, dtype: dtype = None) -> Any:
    return _filled(x._shape, value, dtype or x.dtype)


@operator()
def full_batch_size_like(
    x: Tensor, *, shape: i32s, dtype: dtype = dtypes.float32, value: f64 = 0.0, input_dim_idx: i32 = 0,
    output_dim_idx: i32 = 0, str_value: Legacy = "",
) -> Any:  # fmt: skip
    """Of sequences that lie end to end, the batch is their number."""
    counts = counts_of(x) if input_dim_idx == 0 else None
    batched = [
        (x if counts is None else counts)._shape[input_dim_idx] if n == output_dim_idx else size
        for n, size in enumerate(shape)
    ]
    return _filled(batched, str_value or value, dtype)


@legacy_only
def listed(*, shape: Legacy, value: Legacy, dtype: dtype = dtypes.float32) -> Any:
    return paddle.to_tensor(np.reshape(value, shape), dtype)


@operator()
def empty(shape: Any, *, dtype: dtype = dtypes.float32) -> Any:
    return paddle.zeros(shape, dtype)


@operator()
def full_int_array(*, value: i64s, dtype: dtype = dtypes.int64, place: place = ANYWHERE) -> Any:
    return known_tensor(value, dtype)


@operator()
def assign_value(_: Any = None, listed: Any = None, *, shape: i32s, dtype: dtype, values: f64s = ()) -> Any:
    return paddle.to_tensor(np.reshape(listed or values, shape), dtype)


@operator()
def assign_out(x: Tensor, target: Tensor) -> Any:
    vars(target).pop("_number", None)
    return overwrite(target, x.clone(), "assign")


@operator()
def arange(start: Tensor, end: Tensor, step: Tensor, *, dtype: dtype = None, place: place = ANYWHERE) -> Any:
    return paddle.arange(number(start), number(end), number(step), dtype or start.dtype)


@operator()
def linspace(start: Tensor, stop: Tensor, count: Tensor, *, dtype: dtype = dtypes.float32) -> Any:
    return paddle.linspace(number(start), number(stop), number(count), dtype)


@operator()
def range_v2(*bounds: Tensor, dtype: dtype = dtypes.float32) -> Any:
    return paddle.range(*map(number, bounds), dtype)


@operator()
def logspace(*numbers: Tensor, dtype: dtype = dtypes.float32) -> Any:
    return paddle.logspace(*map(number, numbers), dtype)


@operator()
def tril_indices(*, rows: i32, cols: i32, offset: i32 = 0, dtype: dtype = dtypes.int64) -> Any:
    return paddle.tril_indices(rows, cols, offset, dtype)


@operator()
def triu_indices(*, row: i32, col: i32, offset: i32 = 0, dtype: dtype = dtypes.int64) -> Any:
    return paddle.triu_indices(row, col, offset, dtype)


@operator()
def eye(*counts: Any, dtype: dtype = dtypes.float32) -> Any:
    rows, columns = (int(n) if isinstance(n, float) else n for n in map(number, counts))
    return paddle.eye(rows, rows if isinstance(columns, int) and columns < 0 else columns, dtype)


@operator()
def shape(x: Tensor) -> Any:
    return known_tensor(x._shape, dtypes.int32)


@operator("0.combine", named=False)
def combine(*tensors: Tensor) -> Any:
    return list(tensors)


@operator("0.split", named=False)
def unpack(tensors: list[Tensor]) -> Any:
    return tuple(tensors)


@operator("0.slice", named=False)
def pick(tensors: list[Tensor], *, index: i32) -> Any:
    return tensors[index]


@operator("0.unset")
def unset() -> Any:
    return (None,)


@operator()
def print_(
    x: Tensor, *, first_n: i32 = -1, message: str = "", summarize: i32 = 20, print_tensor_name: bool = False,
    print_tensor_type: bool = False, print_tensor_shape: bool = False, print_tensor_layout: bool = False,
    print_tensor_lod: bool = False, print_phase: str = "FORWARD", is_forward: bool = True,
) -> Any:  # fmt: skip
    shown = {"print_tensor_type": print_tensor_type, "print_tensor_shape": print_tensor_shape}
    return Print(x, first_n, message, summarize, print_tensor_name=False, print_phase=print_phase, **shown)
