"""Operators that rearrange, slice or pad."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

from oarlock import paddle
from oarlock.graph import sizes
from oarlock.paddle._core.arguments import integers
from oarlock.paddle._opset.schema import Legacy, f32, f64, f64s, i32, i32s, i64, i64s, number, operator
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F

_STARTS, _ENDS = "StartsTensor|StartsTensorList*|starts", "EndsTensor|EndsTensorList*|ends"


@operator("reshape2(X, ShapeTensor*|Shape|shape)", "reshape(X, ShapeTensor*|Shape|shape)")
def reshape(x: Tensor, shape: Any) -> Any:
    return paddle.reshape(x, shape)


@operator("flatten_contiguous_range(X)")
def flatten(x: Tensor, *, start_axis: i32 = 1, stop_axis: i32 = 1) -> Any:
    return paddle.flatten(x, start_axis, stop_axis)


@operator("flatten2(X)", "flatten(X)", named=False)
def as_matrix(x: Tensor, *, axis: Legacy = 1) -> Any:
    return paddle.reshape(x, [sizes.product(x._shape[:axis]), -1])


@operator("squeeze2(X, axes)", "squeeze(X, axes)")
def squeeze(x: Tensor, axes: Any) -> Any:
    return paddle.squeeze(x, axes)


@operator(*(f"unsqueeze{version}(X, AxesTensor|AxesTensorList*|axes)" for version in ("", "2")))
def unsqueeze(x: Tensor, axes: Any) -> Any:
    return paddle.unsqueeze(x, axes)


@operator("transpose2(X, perm=axis)", "transpose(X, perm=axis)")
def transpose(x: Tensor, *, perm: i32s) -> Any:
    return paddle.transpose(x, perm)


@operator("expand_v2(X, Shape|expand_shapes_tensor*|shape)")
def expand(x: Tensor, shape: Any) -> Any:
    return paddle.expand(x, shape)


@operator("expand_as_v2(X, Y)")
def expand_as(x: Tensor, like: Tensor | None, *, target_shape: i64s = ()) -> Any:
    return paddle.expand(x, target_shape if like is None else like._shape)


@operator(
    "tile(X, RepeatTimes|repeat_times_tensor*|repeat_times)",
    "expand(X, ExpandTimes|expand_times_tensor*|expand_times)",
)
def tile(x: Tensor, counts: Any) -> Any:
    return paddle.tile(x, counts)


@operator()
def repeat_interleave(x: Tensor, *, repeats: i32, axis: i32) -> Any:
    return paddle.repeat_interleave(x, repeats, axis)


@operator("repeat_interleave(X, RepeatsTensor|Repeats, axis=dim)")
def repeat_interleave_with_tensor_index(x: Tensor, repeats: Any, *, axis: i32 = 0) -> Any:
    return paddle.repeat_interleave(x, repeats, axis)


@operator("concat(X*, AxisTensor|axis|0)")
def concat(parts: list[Tensor], axis: Any) -> Any:
    return paddle.concat(parts, axis)


@operator("stack(X*) -> Y")
def stack(parts: list[Tensor], *, axis: i32 = 0) -> Any:
    return paddle.stack(parts, axis)


@operator("split(X, SectionsTensorList*|sections, AxisTensor|axis|0) -> Out*")
def split(x: Tensor, sections: Any, axis: Any, *, num: Legacy = 0) -> Any:
    given = () if sections is None else integers("split", "sections", sections)
    return paddle.split(x, given or num, axis)


@operator()
def split_with_num(x: Tensor, axis: Any, *, num: i32) -> Any:
    return paddle.split(x, num, axis)


@operator("unstack", "unbind(X) -> Out*", "unstack(X) -> Y*")
def unbind(x: Tensor, *, axis: i32 = 0) -> Any:
    return paddle.unstack(x, axis)


@operator("meshgrid(X*) -> Out*")
def meshgrid(vectors: list[Tensor]) -> Any:
    return paddle.meshgrid(vectors)


@operator()
def broadcast_tensors(tensors: list[Tensor]) -> Any:
    return paddle.broadcast_tensors(tensors)


@operator("crop_tensor(X, Shape|ShapeTensor*|shape, Offsets|OffsetsTensor*|offsets)")
def crop(x: Tensor, shape: Any, offsets: Any) -> Any:
    return paddle.crop(x, shape, offsets)


@operator("flip(X)")
def flip(x: Tensor, *, axis: i32s) -> Any:
    return paddle.flip(x, axis)


@operator("roll(X, ShiftsTensor|shifts)")
def roll(x: Tensor, shifts: Any, *, axis: i64s = ()) -> Any:
    return paddle.roll(x, shifts, axis or None)


@operator("tril_triu(X)", named=False)
def triangle(x: Tensor, *, diagonal: Legacy = 0, lower: Legacy = False) -> Any:
    return (paddle.tril if lower else paddle.triu)(x, diagonal)


@operator("tril(X)")
def tril(x: Tensor, *, diagonal: i32 = 0) -> Any:
    return paddle.tril(x, diagonal)


@operator("triu(X)")
def triu(x: Tensor, *, diagonal: i32 = 0) -> Any:
    return paddle.triu(x, diagonal)


@operator("diag_v2(X)")
def diag(x: Tensor, *, offset: i32 = 0, padding_value: f32 = 0.0) -> Any:
    return paddle.diag(x, offset, padding_value)


@operator("diagonal(Input)")
def diagonal(x: Tensor, *, offset: i32 = 0, axis1: i32 = 0, axis2: i32 = 1) -> Any:
    return paddle.diagonal(x, offset, axis1, axis2)


@operator("diag_embed(Input)")
def diag_embed(x: Tensor, *, offset: i32 = 0, dim1: i32 = -2, dim2: i32 = -1) -> Any:
    return paddle.diag_embed(x, offset, dim1, dim2)


@operator("fill_diagonal(X)")
def fill_diagonal(x: Tensor, *, value: f32 = 0.0, offset: i32 = 0, wrap: bool = False) -> Any:
    return x.fill_diagonal(value, offset, wrap)


@operator("fill_diagonal_tensor(X, Y)")
def fill_diagonal_tensor(x: Tensor, y: Tensor, *, offset: i64 = 0, dim1: i32 = 0, dim2: i32 = 1) -> Any:
    return x.fill_diagonal_tensor(y, offset, dim1, dim2)


def _subscript(x: Tensor, axes: i64s, dropped: i64s, *bounds: Any) -> tuple[Any, ...]:
    index: list[Any] = [builtins.slice(None)] * x.ndim
    for axis, *span in zip(axes, *(integers("slice", "a bound", n) for n in bounds), strict=True):
        index[axis] = span[0] if axis in dropped else builtins.slice(*span)
    return tuple(index)


@operator(f"slice(Input, {_STARTS}, {_ENDS})")
def slice_(
    x: Tensor, starts: Any, ends: Any, *, axes: i64s, infer_flags: i64s = (), decrease_axis: i64s = ()
) -> Any:
    return x[_subscript(x, axes, decrease_axis, starts, ends)]


@operator()
def strided_slice(x: Tensor, *bounds: Any, axes: i32s) -> Any:
    return x[_subscript(x, axes, (), *bounds)]


@operator(f"strided_slice(Input, {_STARTS}, {_ENDS}, StridesTensor|StridesTensorList*|strides)", named=False)
def old_strided_slice(x: Tensor, *bounds: Any, axes: Legacy, decrease_axis: Legacy = ()) -> Any:
    """Going backwards, an end of -1 meant "through the first element"."""
    starts, ends, steps = (integers("strided_slice", "a bound", n) for n in bounds)
    stops = [-(2**31) if step < 0 and end == -1 else end for end, step in zip(ends, steps)]
    return x[_subscript(x, axes, decrease_axis, starts, stops, steps)]


@operator()
def set_value_with_tensor(
    x: Tensor, value: Tensor, *bounds: Any, axes: i64s, decrease_axes: i64s = (), none_axes: i64s = ()
) -> Any:
    result = x.clone()
    part = result[_subscript(x, axes, decrease_axes, *bounds)]
    (part.unsqueeze(none_axes) if none_axes and value.ndim > part.ndim else part)[...] = value
    return result


@operator()
def set_value(
    x: Tensor,
    *bounds: Any,
    axes: i64s,
    decrease_axes: i64s = (),
    none_axes: i64s = (),
    shape: i64s,
    values: f64s,
) -> Any:
    value = paddle.to_tensor(np.reshape(values, shape), x.dtype)
    return set_value_with_tensor(
        x, value, *bounds, axes=axes, decrease_axes=decrease_axes, none_axes=none_axes
    )


@operator(
    "set_value(Input, ValueTensor|values|fp32_values|fp64_values|int32_values|int64_values|bool_values,"
    " StartsTensorList*|starts, EndsTensorList*|ends, StepsTensorList*|steps)",
    named=False,
)
def set_either(
    x: Tensor,
    value: Any,
    *bounds: Any,
    axes: Legacy,
    decrease_axes: Legacy = (),
    none_axes: Legacy = (),
    shape: Legacy = (),
) -> Any:
    value = value if isinstance(value, Tensor) else paddle.to_tensor(np.reshape(value, shape), x.dtype)
    return set_value_with_tensor(
        x, value, *bounds, axes=axes, decrease_axes=decrease_axes, none_axes=none_axes
    )


@operator("pad(X, pad_value|0)")
def pad(x: Tensor, value: Any, *, paddings: i32s) -> Any:
    return F.pad(x, [*paddings, *[0] * (2 * x.ndim - len(paddings))], value=number(value))


@operator("pad3d(X, Paddings|paddings, pad_value=value)")
def pad3d(
    x: Tensor, sides: Any, *, mode: str = "constant", pad_value: f64 = 0.0, data_format: str = "NCDHW"
) -> Any:
    return F.pad(x, sides, mode, pad_value, data_format)
