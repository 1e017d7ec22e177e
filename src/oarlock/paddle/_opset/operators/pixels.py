"""Operators that move pixels about."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._opset.schema import f32, i32, i32s, operator
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F


@operator()
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Any:
    return F.grid_sample(x, grid, mode, padding_mode, align_corners)


@operator()
def affine_grid(theta: Tensor, shape: Any, *, align_corners: bool = True) -> Any:
    return F.affine_grid(theta, shape, align_corners)


@operator()
def pixel_shuffle(x: Tensor, *, upscale_factor: i32 = 1, data_format: str = "NCHW") -> Any:
    return F.pixel_shuffle(x, upscale_factor, data_format)


@operator()
def pixel_unshuffle(x: Tensor, *, downscale_factor: i32 = 1, data_format: str = "NCHW") -> Any:
    return F.pixel_unshuffle(x, downscale_factor, data_format)


@operator()
def channel_shuffle(x: Tensor, *, groups: i32, data_format: str = "NCHW") -> Any:
    return F.channel_shuffle(x, groups, data_format)


@operator()
def temporal_shift(x: Tensor, *, seg_num: i32, shift_ratio: f32 = 0.25, data_format: str = "NCHW") -> Any:
    return F.temporal_shift(x, seg_num, shift_ratio, data_format=data_format)


@operator()
def unfold(x: Tensor, *, kernel_sizes: i32s, strides: i32s, paddings: i32s, dilations: i32s) -> Any:
    return F.unfold(x, kernel_sizes, strides, paddings, dilations)


@operator()
def fold(
    x: Tensor, *, output_sizes: i32s, kernel_sizes: i32s, strides: i32s, paddings: i32s, dilations: i32s
) -> Any:
    return F.fold(x, output_sizes, kernel_sizes, strides, paddings, dilations)
