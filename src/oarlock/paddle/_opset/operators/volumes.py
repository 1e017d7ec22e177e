"""Convolution and pooling in three dimensions."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._opset.operators.layers import bins_of, padding_of, size_if_given
from oarlock.paddle._opset.schema import f32, i32, i32s, i64s, is_channels_last, operator
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional import _arguments as arguments


def _layout(data_format: str) -> str:
    return "NDHWC" if is_channels_last(data_format) else "NCDHW"


@operator()
def conv3d(
    x: Tensor, weight: Tensor, *, strides: i32s = (1, 1, 1), paddings: i32s = (0, 0, 0),
    padding_algorithm: str = "EXPLICIT", groups: i32 = 1, dilations: i32s = (1, 1, 1),
    data_format: str = "NCDHW",
) -> Any:  # fmt: skip
    padding = padding_of(paddings, padding_algorithm)
    return F.conv3d(x, weight, None, strides, padding, dilations, groups, _layout(data_format))


@operator()
def conv3d_transpose(
    x: Tensor, weight: Tensor, *, strides: i32s = (1, 1, 1), paddings: i32s = (0, 0, 0),
    output_padding: i32s = (), output_size: i32s = (), padding_algorithm: str = "EXPLICIT", groups: i32 = 1,
    dilations: i32s = (1, 1, 1), data_format: str = "NCDHW",
) -> Any:  # fmt: skip
    padding, extra = padding_of(paddings, padding_algorithm), 0 if output_size else output_padding or 0
    return F.conv3d_transpose(
        x, weight, None, strides, padding, extra, groups, dilations, output_size or None, _layout(data_format)
    )


@operator()
def pool3d(
    x: Tensor, *, kernel_size: i64s, strides: i64s = (1, 1, 1), paddings: i64s = (0, 0, 0),
    ceil_mode: bool = False, exclusive: bool = True, data_format: str = "NCDHW", pooling_type: str,
    global_pooling: bool = False, adaptive: bool = False, padding_algorithm: str = "EXPLICIT",
) -> Any:  # fmt: skip
    last, padding = is_channels_last(data_format), padding_of(paddings, padding_algorithm)
    volume = arguments.as_image("pool3d", x, 3, last)
    if global_pooling or adaptive:
        pool: Any = F.adaptive_max_pool3d if pooling_type == "max" else F.adaptive_avg_pool3d
        y = pool(volume, bins_of(volume, kernel_size, global_pooling, adaptive))
    elif pooling_type == "max":
        y = F.max_pool3d(volume, kernel_size, strides, padding, ceil_mode=ceil_mode)
    else:
        y = F.avg_pool3d(volume, kernel_size, strides, padding, ceil_mode, exclusive)
    return arguments.from_image(y, 3, last)


@operator()
def max_pool3d_with_index(
    x: Tensor, *, kernel_size: i32s, strides: i32s = (1, 1, 1), paddings: i32s = (0, 0, 0),
    global_pooling: bool = False, adaptive: bool = False, ceil_mode: bool = False,
) -> Any:  # fmt: skip
    if global_pooling or adaptive:
        return F.adaptive_max_pool3d(x, bins_of(x, kernel_size, global_pooling, adaptive), True)
    return F.max_pool3d(x, kernel_size, strides, paddings, True, ceil_mode)


@operator()
def unpool3d(
    x: Tensor, indices: Tensor, *, ksize: i32s, strides: i32s = (1, 1, 1), paddings: i32s = (0, 0, 0),
    output_size: i32s = (), data_format: str = "NCDHW",
) -> Any:  # fmt: skip
    return F.max_unpool3d(x, indices, ksize, strides, paddings, data_format, size_if_given(output_size))


@operator()
def fractional_max_pool3d(
    x: Tensor, *, output_size: i32s, kernel_size: i32s = (0, 0, 0), random_u: f32 = 0.0
) -> Any:
    return F.fractional_max_pool3d(x, output_size, size_if_given(kernel_size), random_u, True)
