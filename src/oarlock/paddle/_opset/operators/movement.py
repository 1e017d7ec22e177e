"""Operators that rearrange, slice or pad."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

from oarlock import paddle
from oarlock.graph import sizes
from oarlock.paddle._core.arguments import integers
from oarlock.paddle._opset.operators import lists
from oarlock.paddle._opset.schema import (
    Legacy,
    f32,
    f64,
    f64s,
    i32,
    i32s,
    i64,
    i64s,
    legacy_only,
    number,
    operator,
    plain,
)
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.runtime.capture.lists import TensorList

plain(1, meshgrid=paddle.meshgrid, broadcast_tensors=paddle.broadcast_tensors)
plain(2, reshape=paddle.reshape, squeeze=paddle.squeeze, unsqueeze=paddle.unsqueeze, expand=paddle.expand)
plain(2, tile=paddle.tile, concat=paddle.concat)
plain(3, crop=paddle.crop)


@operator()
def flatten(x: Tensor, *, start_axis: i32 = 1, stop_axis: i32 = 1) -> Any:
    return paddle.flatten(x, start_axis, stop_axis)


@legacy_only
def as_matrix(x: Tensor, *, axis: Legacy = 1) -> Any:
    return paddle.reshape(x, [sizes.product(x._shape[:axis]), -1])


@operator()
def transpose(x: Tensor, *, perm: i32s) -> Any:
    return paddle.transpose(x, perm)


@operator()
def expand_as(x: Tensor, like: Tensor | None, *, target_shape: i64s = ()) -> Any:
    return paddle.expand(x, target_shape if like is None else like._shape)


@operator()
def repeat_interleave(x: Tensor, *, repeats: i32, axis: i32) -> Any:
    return paddle.repeat_interleave(x, repeats, axis)


@operator()
def repeat_interleave_with_tensor_index(x: Tensor, repeats: Any, *, axis: i32 = 0) -> Any:
    return paddle.repeat_interleave(x, repeats, axis)


@operator()
def stack(parts: list[Tensor], *, axis: i32 = 0) -> Any:
    return paddle.stack(parts, axis)


@operator()
def split(x: Tensor, sections: Any, axis: Any, *, num: Legacy = 0) -> Any:
    given = () if sections is None else integers("split", "sections", sections)
    return paddle.split(x, given or num, axis)


@operator()
def split_with_num(x: Tensor, axis: Any, *, num: i32) -> Any:
    return paddle.split(x, num, axis)


@operator("unstack")
def unbind(x: Tensor, *, axis: i32 = 0) -> Any:
    return paddle.unstack(x, axis)


@operator()
def flip(x: Tensor, *, axis: i32s) -> Any:
    return paddle.flip(x, axis)


@operator()
def roll(x: Tensor, shifts: Any, *, axis: i64s = ()) -> Any:
    return paddle.roll(x, shifts, axis or None)


@legacy_only
def triangle(x: Tensor, *, diagonal: Legacy = 0, lower: Legacy = False) -> Any:
    return (paddle.tril if lower else paddle.triu)(x, diagonal)


@operator()
def tril(x: Tensor, *, diagonal: i32 = 0) -> Any:
    return paddle.tril(x, diagonal)


@operator()
def triu(x: Tensor, *, diagonal: i32 = 0) -> Any:
    return paddle.triu(x, diagonal)


@operator()
def diag(x: Tensor, *, offset: i32 = 0, padding_value: f32 = 0.0) -> Any:
    return paddle.diag(x, offset, padding_value)


@operator()
def diagonal(x: Tensor, *, offset: i32 = 0, axis1: i32 = 0, axis2: i32 = 1) -> Any:
    return paddle.diagonal(x, offset, axis1, axis2)


@operator()
def diag_embed(x: Tensor, *, offset: i32 = 0, dim1: i32 = -2, dim2: i32 = -1) -> Any:
    return paddle.diag_embed(x, offset, dim1, dim2)


@operator()
def fill_diagonal(x: Tensor, *, value: f32 = 0.0, offset: i32 = 0, wrap: bool = False) -> Any:
    return x.fill_diagonal(value, offset, wrap)


@operator()
def fill_diagonal_tensor(x: Tensor, y: Tensor, *, offset: i64 = 0, dim1: i32 = 0, dim2: i32 = 1) -> Any:
    return x.fill_diagonal_tensor(y, offset, dim1, dim2)


def _subscript(x: Tensor, axes: i64s, dropped: i64s, *bounds: Any) -> tuple[Any, ...]:
    index: list[Any] = [builtins.slice(None)] * x.ndim
    for axis, *span in zip(axes, *(integers("slice", "a bound", n) for n in bounds), strict=True):
        index[axis] = span[0] if axis in dropped else builtins.slice(*span)
    return tuple(index)


@operator()
def slice_(
    x: Any, starts: Any, ends: Any, *, axes: i64s, infer_flags: i64s = (), decrease_axis: i64s = ()
) -> Any:
    if isinstance(x, TensorList):  # the legacy format has one operator for both
        return lists.array_read(x, starts) if decrease_axis else lists.slice_array(x, starts, ends)
    return x[_subscript(x, axes, decrease_axis, starts, ends)]


@operator()
def strided_slice(x: Tensor, *bounds: Any, axes: i32s) -> Any:
    return x[_subscript(x, axes, (), *bounds)]


@legacy_only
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


@legacy_only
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


@operator()
def pad(x: Tensor, value: Any, *, paddings: i32s) -> Any:
    return F.pad(x, [*paddings, *[0] * (2 * x.ndim - len(paddings))], value=number(value))


@legacy_only
def pad2d(
    x: Tensor, sides: Any, *, mode: str = "constant", pad_value: Legacy = 0.0, data_format: str = "NCHW"
) -> Any:
    top, bottom, left, right = integers("pad2d", "paddings", sides)
    return F.pad(
        x, [left, right, top, bottom], "replicate" if mode == "edge" else mode, pad_value, data_format
    )


@operator()
def pad3d(
    x: Tensor, sides: Any, *, mode: str = "constant", pad_value: f64 = 0.0, data_format: str = "NCDHW"
) -> Any:
    return F.pad(x, sides, mode, pad_value, data_format)


def _columns(parts: list[Tensor], start: int, length: int) -> list[Tensor]:
    return [x[:, start:] if length < 0 else x[:, start:][:, :length] for x in parts]


@operator()
def partial_concat(parts: list[Tensor], *, start_index: i32 = 0, length: i32 = -1) -> Any:
    return paddle.concat(_columns(parts, start_index, length), 1)


@operator()
def partial_sum(parts: list[Tensor], *, start_index: i32 = 0, length: i32 = -1) -> Any:
    return paddle.add_n(_columns(parts, start_index, length))


@legacy_only
def transfer_layout(x: Tensor, *, src_layout: i32 = -1, dst_layout: i32) -> Any:
    """Layout 1 is NHWC, and 2 is NCHW. Of a source that says neither, the channels come first."""
    if dst_layout not in (1, 2):
        raise NotImplementedError(f"transfer_layout: Oarlock does not have the layout {dst_layout}")
    return x.moveaxis(-1 if src_layout == 1 else 1, -1 if dst_layout == 1 else 1).clone()
